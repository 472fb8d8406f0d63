//! Reading rows. A query names its index where another would make it slower as the queue grows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use forgegate_core::{Priority, TimeExt};
use rusqlite::{Connection, OptionalExtension, Params, Result, Row};

use crate::columns::Columns;
use crate::sqlite::column::{Json, Millis, Word};
use crate::{Backlog, QueueSummary, QueuedWrite, Sender, WriteFilter, WriteState};

/// Every column of a row but its payload and its result.
const COLUMNS: &str =
    "id, state, position, queue.upstream AS upstream, credential, action, target, actor, priority, metadata,
    attempts, was_deferred, may_have_landed, created_at, updated_at, max(due_at, paused_until) AS next_attempt_at,
    last_error, last_error_kind, request_id";

fn one(db: &Connection, condition: &str, values: impl Params) -> Result<QueuedWrite> {
    let sql = format!("SELECT {COLUMNS}, result FROM queue JOIN queue_lanes USING (lane) WHERE {condition}");
    db.prepare_cached(&sql)?.query_row(values, |row| row.queued_write())
}

pub(super) fn at(db: &Connection, position: i64) -> Result<QueuedWrite> {
    one(db, "position = ?", [position])
}

pub(super) fn by_id(db: &Connection, id: &str) -> Result<Option<QueuedWrite>> {
    one(db, "id = ?", [id]).optional()
}

pub(super) fn by_key(db: &Connection, key: &str) -> Result<Option<QueuedWrite>> {
    one(db, "key = ?", [key]).optional()
}

pub(super) fn with_payload(db: &Connection, row: QueuedWrite) -> Result<QueuedWrite> {
    let mut query = db.prepare_cached("SELECT payload FROM queue_payloads WHERE position = ?")?;
    let Json(payload) = query.query_row([row.position], |row| row.get(0))?;
    Ok(QueuedWrite { payload, ..row })
}

pub(super) fn matching(db: &Connection, filter: WriteFilter) -> Result<Vec<QueuedWrite>> {
    let sql = format!(
        "SELECT {COLUMNS}, 'null' AS result FROM queue INDEXED BY queue_by_state CROSS JOIN queue_lanes USING (lane)
         WHERE state = ?1 AND position > ?2 AND (?3 IS NULL OR queue.upstream = ?3 AND target = ?4)
         ORDER BY position LIMIT ?5"
    );
    let ((upstream, target), mut query, mut rows) = (filter.target.unzip(), db.prepare_cached(&sql)?, Vec::new());
    for state in WriteState::ALL.iter().filter(|state| filter.states.contains(state)) {
        for row in
            query.query_map((Word(state), filter.after, &upstream, &target, filter.limit), |row| row.queued_write())?
        {
            rows.push(row?);
        }
    }
    rows.sort_unstable_by_key(|row| row.position);
    rows.truncate(filter.limit as usize);
    Ok(rows)
}

/// The position of the row that `sender` sends next.
pub(super) fn next_due(db: &Connection, now: DateTime<Utc>, sender: &Sender) -> Result<Option<i64>> {
    let sql = "SELECT priority, due_at, position FROM queue_lanes AS own CROSS JOIN queue ON position = (
                   SELECT position FROM queue INDEXED BY queue_ready
                   WHERE lane = own.lane AND has_turn AND state != 'sending' AND due_at <= ?3
                   ORDER BY due_at, position LIMIT 1
               )
               WHERE own.upstream = ?1 AND credential = ?2 AND paused_until <= ?3";
    let rank = |row: &Row<'_>| Ok((Reverse(row.get::<_, Word<Priority>>(0)?.0), row.get(1)?, row.get(2)?));
    let mut query = db.prepare_cached(sql)?;
    let firsts: Vec<(_, i64, i64)> =
        query.query_map((&sender.upstream, &sender.credential, Millis(now)), rank)?.collect::<Result<_>>()?;
    Ok(firsts.into_iter().min().map(|(.., position)| position))
}

pub(super) fn backlogs(db: &Connection, now: DateTime<Utc>) -> Result<Vec<Backlog>> {
    let sql = "SELECT upstream, credential, min(max(paused_until, (
                   SELECT min(due_at) FROM queue INDEXED BY queue_ready
                   WHERE lane = own.lane AND has_turn AND state != 'sending'
               )))
               FROM queue_lanes AS own
               WHERE EXISTS (
                   SELECT 1 FROM queue INDEXED BY queue_by_lane WHERE lane = own.lane
                   AND state IN ('pending', 'waiting_for_rate_limit', 'sending', 'failed_permanent', 'outcome_unknown')
               )
               GROUP BY upstream, credential";
    let backlog = |row: &Row<'_>| {
        let due_in = row.get::<_, Option<Millis>>(2)?.map(|Millis(due)| due.since(now));
        Ok(Backlog { sender: row.sender()?, due_in })
    };
    db.prepare_cached(sql)?.query_map([], backlog)?.collect()
}

pub(super) fn counts(db: &Connection) -> Result<BTreeMap<WriteState, u64>> {
    let count = |row: &Row<'_>| Ok((row.get::<_, Word<_>>(0)?.0, row.get::<_, i64>(1)?.cast_unsigned()));
    db.prepare_cached("SELECT state, count FROM queue_counts")?.query_map([], count)?.collect()
}

pub(super) fn summary(db: &Connection, now: DateTime<Utc>) -> Result<QueueSummary> {
    let oldest = matching(db, WriteFilter::oldest_unfinished())?.pop();
    Ok(QueueSummary::new(counts(db)?, oldest.map(|row| now.since(row.created_at).as_secs())))
}
