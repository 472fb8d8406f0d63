//! Reading rows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use forgegate_core::{Priority, TimeExt};
use tokio_postgres::Row;

use super::line_of;
use crate::columns::Columns;
use crate::postgres::param::{Params, bytes, params};
use crate::postgres::session::Session;
use crate::{Backlog, QueueSummary, QueuedWrite, Result, Sender, WriteFilter, WriteState};

/// Every column of a row but its payload and its result.
const COLUMNS: &str = "id, state, position, upstream, credential, action, target, actor, priority, metadata, attempts,
    was_deferred, may_have_landed, created_at, updated_at, greatest(due_at, paused_until) AS next_attempt_at,
    last_error, last_error_kind, request_id";

fn select(payload: &str, condition: &str) -> String {
    format!("SELECT {COLUMNS}, result, {payload} AS payload FROM queue JOIN queue_lanes USING (lane) WHERE {condition}")
}

fn read(row: &Row) -> Result<QueuedWrite> {
    Ok(QueuedWrite { payload: row.json("payload")?, ..row.queued_write()? })
}

/// The row that meets `condition`, with its payload.
pub(super) async fn whole(db: &mut Session, condition: &str, params: Params) -> Result<Option<QueuedWrite>> {
    db.optional_row(&select("payload", condition), params).await?.as_ref().map(read).transpose()
}

pub(super) async fn at(db: &mut Session, position: i64) -> Result<QueuedWrite> {
    db.row(&select("'null'", "position = $1"), params![position]).await?.queued_write()
}

pub(super) async fn matching(db: &mut Session, filter: WriteFilter) -> Result<Vec<QueuedWrite>> {
    let sql = format!(
        "SELECT {COLUMNS}, 'null' AS result FROM unnest($1::TEXT[]) AS wanted, LATERAL (
             SELECT * FROM queue WHERE state = wanted AND position > $2 AND ($3::BIGINT IS NULL OR line = $3)
             ORDER BY position LIMIT $4
         ) AS firsts JOIN queue_lanes USING (lane)
         ORDER BY position LIMIT $4"
    );
    let states = WriteState::ALL.iter().filter(|state| filter.states.contains(state));
    let states: Vec<_> = states.map(|state| state.as_str()).collect();
    let line = filter.target.map(|(upstream, target)| line_of(&upstream, &target));
    db.rows(&sql, params![states, filter.after, line, filter.limit]).await?.iter().map(Columns::queued_write).collect()
}

/// The lanes of `sender` that have a row due, the one to send from first.
pub(super) async fn due_lanes(db: &mut Session, sender: &Sender) -> Result<Vec<Vec<u8>>> {
    let sql = "SELECT lane, priority, due_at, position FROM queue_lanes AS own, LATERAL (
                   SELECT due_at, position FROM queue
                   WHERE lane = own.lane AND has_turn AND state != 'sending' AND due_at <= now_ms()
                   ORDER BY due_at, position LIMIT 1
               ) AS head
               WHERE upstream = $1 AND credential = $2 AND paused_until <= now_ms()";
    let mut lanes: BTreeMap<(Reverse<Priority>, i64, i64), _> = BTreeMap::new();
    for row in db.rows(sql, params![sender.upstream, sender.credential]).await? {
        let rank = (Reverse(row.value("priority")?), row.value("due_at")?, row.value("position")?);
        lanes.insert(rank, bytes(&row, "lane")?);
    }
    Ok(lanes.into_values().flatten().collect())
}

pub(super) async fn backlogs(db: &mut Session) -> Result<Vec<Backlog>> {
    let sql = "SELECT upstream, credential, now_ms() AS now, min((
                   SELECT greatest(due_at, paused_until) FROM queue
                   WHERE lane = own.lane AND has_turn AND state != 'sending' ORDER BY due_at LIMIT 1
               )) AS due_at
               FROM queue_lanes AS own, LATERAL (
                   SELECT FROM queue WHERE lane = own.lane
                   AND state IN ('pending', 'waiting_for_rate_limit', 'sending', 'failed_permanent', 'outcome_unknown')
                   LIMIT 1
               ) AS any_open
               GROUP BY upstream, credential";
    let backlog = |row: &Row| {
        let now = row.time("now")?;
        Ok(Backlog { sender: row.sender()?, due_in: row.optional_time("due_at")?.map(|due| due.since(now)) })
    };
    db.rows(sql, params![]).await?.iter().map(backlog).collect()
}

async fn counts(db: &mut Session) -> Result<BTreeMap<WriteState, u64>> {
    let rows = db.rows("SELECT state, sum(count)::BIGINT AS count FROM queue_counts GROUP BY state", params![]).await?;
    rows.iter().map(|row| Ok((row.value("state")?, row.value("count")?))).collect()
}

pub(super) async fn open_rows(db: &mut Session) -> Result<u64> {
    Ok(counts(db).await?.iter().filter(|(state, _)| state.is_open()).map(|(_, rows)| rows).sum())
}

pub(super) async fn summary(db: &mut Session) -> Result<QueueSummary> {
    let (oldest, now) = (matching(db, WriteFilter::oldest_unfinished()).await?.pop(), db.now().await?);
    Ok(QueueSummary::new(counts(db).await?, oldest.map(|row| now.since(row.created_at).as_secs())))
}
