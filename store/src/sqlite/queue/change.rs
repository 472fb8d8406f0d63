//! Changing rows. Each function runs inside one transaction.

use std::time::Duration;

use chrono::{DateTime, Utc};
use forgegate_core::{ErrorKind, Priority, TimeExt};
use rusqlite::{Connection, OptionalExtension, Params, Result, named_params};

use super::find;
use crate::sqlite::column::{Json, Millis, Word};
use crate::{Admission, Lease, NewWrite, QueuedWrite, Revision, Sender, Settlement};

fn run(db: &Connection, sql: &str, values: impl Params) -> Result<u64> {
    Ok(db.prepare_cached(sql)?.execute(values)? as u64)
}

/// The lane of these rows, which is made if need be.
fn lane(db: &Connection, sender: &Sender, action: &str, priority: Priority) -> Result<i64> {
    let name = (&sender.upstream, &sender.credential, action, priority.as_str());
    let sql = "SELECT lane FROM queue_lanes WHERE (upstream, credential, action, priority) = (?, ?, ?, ?)";
    if let Some(lane) = db.prepare_cached(sql)?.query_row(name, |row| row.get(0)).optional()? {
        return Ok(lane);
    }
    run(db, "INSERT INTO queue_lanes (upstream, credential, action, priority) VALUES (?, ?, ?, ?)", name)?;
    Ok(db.last_insert_rowid())
}

fn pause_lane(db: &Connection, position: i64, until: DateTime<Utc>) -> Result<()> {
    let sql = "UPDATE queue_lanes SET paused_until = ?2
               WHERE lane = (SELECT lane FROM queue WHERE position = ?1) AND paused_until != ?2";
    run(db, sql, (position, Millis(until))).map(drop)
}

/// Gives the turn of `row`'s target to its first unfinished row, unless one is being sent.
fn pass_turn(db: &Connection, row: &QueuedWrite) -> Result<()> {
    let target = (&row.sender.upstream, &row.target);
    let withdraw = "UPDATE queue INDEXED BY queue_turns SET has_turn = 0
                    WHERE upstream = ? AND target = ? AND has_turn AND state != 'sending'";
    let give = "UPDATE queue SET has_turn = 1 WHERE position = (
                    SELECT min(position) FROM queue INDEXED BY queue_unfinished
                    WHERE upstream = ?1 AND target = ?2 AND state IN ('pending', 'waiting_for_rate_limit', 'sending')
                ) AND NOT EXISTS (SELECT 1 FROM queue WHERE upstream = ?1 AND target = ?2 AND has_turn)";
    run(db, withdraw, target)?;
    run(db, give, target).map(drop)
}

pub(super) fn add(
    db: &Connection,
    now: DateTime<Utc>,
    write: NewWrite,
    capacity: u64,
    term: Duration,
) -> Result<Admission> {
    let holder = write.key.as_ref().map(|key| find::by_key(db, key)).transpose()?.flatten();
    let predecessor = match holder {
        Some(row) if write.succeeds.as_ref() != Some(&row.id) => {
            return find::with_payload(db, row).map(Admission::Known);
        }
        holder => holder,
    };
    if find::counts(db)?.iter().filter(|(state, _)| state.is_open()).map(|(_, rows)| rows).sum::<u64>() >= capacity {
        return Ok(Admission::Full);
    }
    if let Some(row) = predecessor {
        run(db, "UPDATE queue SET key = NULL WHERE position = ?", [row.position])?;
    }

    let sql = "SELECT 1 FROM queue WHERE upstream = ? AND target = ? AND has_turn";
    let is_first = !db.prepare_cached(sql)?.exists((&write.sender.upstream, &write.target))?;
    let lane = lane(db, &write.sender, &write.action, write.priority)?;
    let sql = "SELECT 1 FROM queue_lanes WHERE lane = ? AND paused_until > ?";
    let is_paused = db.prepare_cached(sql)?.exists((lane, Millis(now)))?;
    let is_leased = is_first && !is_paused;
    let sql = "INSERT INTO queue (
                   id, key, lane, upstream, target, actor, metadata, is_repeatable, has_turn, was_deferred, lease,
                   lease_ends_at, due_at, created_at, updated_at, state
               ) VALUES (
                   :id, :key, :lane, :upstream, :target, :actor, :metadata, :is_repeatable, :is_first, NOT :is_leased,
                   :is_leased, :lease_ends_at, :now, :now, :now,
                   CASE WHEN :is_leased THEN 'sending' WHEN :is_paused THEN 'waiting_for_rate_limit' ELSE 'pending' END
               )";
    let values = named_params! {
        ":id": write.id,
        ":key": write.key,
        ":lane": lane,
        ":upstream": write.sender.upstream,
        ":target": write.target,
        ":actor": write.actor,
        ":metadata": Json(&write.metadata),
        ":is_repeatable": write.is_repeatable,
        ":is_first": is_first,
        ":is_leased": is_leased,
        ":is_paused": is_paused,
        ":lease_ends_at": Millis(now.plus(term)),
        ":now": Millis(now),
    };
    run(db, sql, values)?;
    let position = db.last_insert_rowid();
    run(db, "INSERT INTO queue_payloads VALUES (?, ?)", (position, Json(&write.payload)))?;
    let row = QueuedWrite { payload: write.payload, ..find::at(db, position)? };
    Ok(if is_leased { Admission::Leased(row, Lease { id: write.id, number: 1 }) } else { Admission::Behind(row) })
}

pub(super) fn lease(
    db: &Connection,
    now: DateTime<Utc>,
    position: i64,
    term: Duration,
) -> Result<(QueuedWrite, Lease)> {
    let sql = "UPDATE queue SET state = 'sending', lease = lease + 1, lease_ends_at = ?, updated_at = ?
               WHERE position = ? RETURNING id, lease";
    let lease = db.prepare_cached(sql)?.query_row((Millis(now.plus(term)), Millis(now), position), |row| {
        Ok(Lease { id: row.get(0)?, number: row.get(1)? })
    })?;
    Ok((find::with_payload(db, find::at(db, position)?)?, lease))
}

pub(super) fn renew(db: &Connection, now: DateTime<Utc>, lease: &Lease, term: Duration) -> Result<bool> {
    let sql = "UPDATE queue SET lease_ends_at = ? WHERE id = ? AND lease = ? AND state = 'sending'";
    Ok(run(db, sql, (Millis(now.plus(term)), &lease.id, lease.number))? > 0)
}

pub(super) fn settle(
    db: &Connection,
    now: DateTime<Utc>,
    lease: &Lease,
    settlement: Settlement,
) -> Result<Option<QueuedWrite>> {
    // An expired lease has used its attempt already.
    let sql = "UPDATE queue SET
                   state = :state, due_at = coalesce(:due_at, due_at), lease_ends_at = NULL, updated_at = :now,
                   attempts = attempts + :attempt - (state != 'sending'), was_deferred = was_deferred OR NOT :is_final,
                   may_have_landed = :may_have_landed, last_error = :error, last_error_kind = :error_kind,
                   request_id = coalesce(:request_id, request_id), result = :result
               WHERE id = :id AND lease = :lease AND lease_ends_at IS NOT NULL
                   AND state IN ('sending', 'outcome_unknown')
               RETURNING position";
    let values = named_params! {
        ":state": Word(settlement.state()),
        ":due_at": settlement.due_at(now).map(Millis),
        ":now": Millis(now),
        ":attempt": settlement.uses_attempt(),
        ":is_final": settlement.state().is_final(),
        ":may_have_landed": settlement.may_have_landed,
        ":error": settlement.error.as_ref().map(ToString::to_string),
        ":error_kind": settlement.error.as_ref().map(|error| Word(error.kind())),
        ":request_id": settlement.request_id,
        ":result": Json(&settlement.result),
        ":id": lease.id,
        ":lease": lease.number,
    };
    let Some(position) = db.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()? else {
        return Ok(None);
    };
    if let Some(until) = settlement.lane_paused_until(now) {
        pause_lane(db, position, until)?;
    }
    let row = find::at(db, position)?;
    pass_turn(db, &row)?;
    Ok(Some(row))
}

pub(super) fn expire(db: &Connection, now: DateTime<Utc>, why: &str) -> Result<u64> {
    let sql = "UPDATE queue INDEXED BY queue_by_state SET
                   state = iif(is_repeatable, 'pending', 'outcome_unknown'), attempts = attempts + 1,
                   may_have_landed = 1, was_deferred = 1, last_error = ?2, last_error_kind = ?3, updated_at = ?1
               WHERE state = 'sending' AND lease_ends_at <= ?1 RETURNING position";
    let (mut update, values) = (db.prepare_cached(sql)?, (Millis(now), why, Word(ErrorKind::Interrupted)));
    let expired: Vec<i64> = update.query_map(values, |row| row.get(0))?.collect::<Result<_>>()?;
    expired.iter().try_for_each(|position| pass_turn(db, &find::at(db, *position)?))?;
    Ok(expired.len() as u64)
}

/// Makes a person's `change` to the row called `id`, if its state allows one.
pub(super) fn revise(db: &Connection, id: &str, change: impl FnOnce(&QueuedWrite) -> Result<()>) -> Result<Revision> {
    let Some(row) = find::by_id(db, id)? else { return Ok(Revision::Missing) };
    if !row.state.is_revisable() {
        return Ok(Revision::Refused(row.state));
    }
    change(&row)?;
    pass_turn(db, &row)?;
    Ok(Revision::Made(Box::new(find::at(db, row.position)?)))
}

pub(super) fn retry(db: &Connection, now: DateTime<Utc>, row: &QueuedWrite, credential: Option<String>) -> Result<()> {
    let credential = credential.unwrap_or_else(|| row.sender.credential.clone());
    let lane = lane(db, &Sender { credential, ..row.sender.clone() }, &row.action, row.priority)?;
    // For a row that cannot be looked up, the person has settled the doubt.
    let sql = "UPDATE queue SET
                   state = 'pending', lane = ?1, due_at = min(due_at, ?2), attempts = 0, was_deferred = 1,
                   may_have_landed = may_have_landed AND is_repeatable, result = 'null', updated_at = ?2
               WHERE position = ?3";
    run(db, sql, (lane, Millis(now), row.position))?;
    pause_lane(db, row.position, DateTime::UNIX_EPOCH)
}

pub(super) fn cancel(db: &Connection, now: DateTime<Utc>, row: &QueuedWrite) -> Result<()> {
    let sql = "UPDATE queue SET state = 'cancelled', updated_at = ? WHERE position = ?";
    run(db, sql, (Millis(now), row.position)).map(drop)
}

pub(super) fn prune(db: &Connection, now: DateTime<Utc>, age: Duration, most: u32) -> Result<u64> {
    let sql = "DELETE FROM queue WHERE position IN (
                   SELECT position FROM queue INDEXED BY queue_closed
                   WHERE state IN ('completed', 'cancelled') AND updated_at <= ? - ? LIMIT ?
               )";
    let pruned = run(db, sql, (Millis(now), i64::try_from(age.as_millis()).unwrap_or(i64::MAX), most))?;
    run(db, "DELETE FROM queue_lanes AS own WHERE NOT EXISTS (SELECT 1 FROM queue WHERE lane = own.lane)", [])?;
    Ok(pruned)
}
