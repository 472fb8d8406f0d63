//! Taking over the queue of a host that joins a cluster.

use serde::Serialize;
use tokio::runtime::Handle;

use super::Postgres;
use super::param::params;
use super::queue::change::{holder_of, kind_name, lane, pass_turn};
use super::queue::line_of;
use crate::sqlite::Departing;
use crate::{QueueStore, Result, Sqlite, WriteState};

const CUT_OFF: &str = "the process that was sending it stopped before it was moved to PostgreSQL";

/// What [`Postgres::import_writes`] did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Imported {
    /// How many rows were moved.
    pub moved: u64,
    /// How many of those are `outcome_unknown`, and so wait for a person.
    pub in_doubt: u64,
}

impl Postgres {
    /// Moves the open rows of the queue in `from` here, in order, with their ids and keys. In `from` they end as
    /// cancelled. If it is cut off, run it again: no row is added twice.
    ///
    /// A row whose key another holds here may be the same write, and arrives as `outcome_unknown`.
    ///
    /// # Errors
    /// It stops if a process is sending a row from `from`.
    pub async fn import_writes(&self, from: &Sqlite) -> Result<Imported> {
        from.expire_leases(CUT_OFF).await?;
        let mut imported = Imported::default();
        loop {
            let (this, runtime) = (self.clone(), Handle::current());
            let Some(state) = from.hand_over(move |row| runtime.block_on(this.take_in(row))).await? else {
                return Ok(imported);
            };
            imported.moved += 1;
            imported.in_doubt += u64::from(state == WriteState::OutcomeUnknown);
        }
    }

    async fn take_in(&self, Departing { mut row, mut key, is_repeatable }: Departing) -> Result<WriteState> {
        let mut db = self.0.records.begin().await?;
        if let Some(holder) = holder_of(&mut db, key.as_deref()).await?.filter(|holder| holder.id != row.id) {
            (key, row.state) = (None, WriteState::OutcomeUnknown);
            row.last_error = Some(format!("it may be the same write as {}, which has its key", holder.id));
        }
        let line = line_of(&row.sender.upstream, &row.target);
        db.lock(line).await?;
        let lane = lane(&mut db, &row.sender, &row.action, row.priority).await?;
        let sql = "INSERT INTO queue (
                       id, key, lane, line, target, actor, state, attempts, is_repeatable, was_deferred,
                       may_have_landed, created_at, updated_at, last_error, last_error_kind, request_id, metadata,
                       payload, result, due_at, has_turn
                   ) VALUES (
                       $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, now_ms(), false
                   ) ON CONFLICT (id) DO NOTHING";
        let params = params![
            row.id,
            key,
            lane,
            line,
            row.target,
            row.actor,
            row.state.as_str(),
            row.attempts,
            is_repeatable,
            row.was_deferred,
            row.may_have_landed,
            row.created_at,
            row.updated_at,
            row.last_error,
            kind_name(row.last_error_kind),
            row.request_id,
            row.metadata,
            row.payload,
            row.result,
        ];
        db.execute(sql, params).await?;
        pass_turn(&mut db, line).await?;
        db.commit(row.state).await
    }
}
