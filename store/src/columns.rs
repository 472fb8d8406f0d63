//! Reading rows, whichever database they come from.

use chrono::{DateTime, Utc};
use serde::de::{DeserializeOwned, Error as _};
use serde_json::Value;

use crate::{Job, QueuedWrite, Sender, WriteState};

/// The columns that [`Columns::job`] reads.
pub(crate) const JOB_COLUMNS: &str =
    "id, trigger_name, project, state, reason, attempts, max_attempts, claims, started_at, finished_at, event";

/// A row of a query's result.
pub(crate) trait Columns {
    type Error;

    /// The text, number, boolean or null in the column `name`.
    fn cell(&self, name: &str) -> Result<Value, Self::Error>;

    fn unreadable(name: &str, cause: serde_json::Error) -> Self::Error;

    /// Text, a number, or a variant by the name that it has in JSON.
    fn value<T: DeserializeOwned>(&self, name: &str) -> Result<T, Self::Error> {
        serde_json::from_value(self.cell(name)?).map_err(|cause| Self::unreadable(name, cause))
    }

    fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T, Self::Error> {
        serde_json::from_str(&self.value::<String>(name)?).map_err(|cause| Self::unreadable(name, cause))
    }

    /// SQLite has numbers for booleans.
    fn flag(&self, name: &str) -> Result<bool, Self::Error> {
        self.cell(name).map(|cell| cell == true || cell == 1)
    }

    fn optional_time(&self, name: &str) -> Result<Option<DateTime<Utc>>, Self::Error> {
        Ok(self.value::<Option<i64>>(name)?.and_then(DateTime::from_timestamp_millis))
    }

    fn time(&self, name: &str) -> Result<DateTime<Utc>, Self::Error> {
        self.optional_time(name)?.ok_or_else(|| Self::unreadable(name, serde_json::Error::custom("it is not a time")))
    }

    /// A row of the queue, without its payload.
    fn queued_write(&self) -> Result<QueuedWrite, Self::Error> {
        let state = self.value("state")?;
        let is_waiting = matches!(state, WriteState::Pending | WriteState::WaitingForRateLimit);
        Ok(QueuedWrite {
            id: self.value("id")?,
            state,
            position: self.value("position")?,
            sender: self.sender()?,
            action: self.value("action")?,
            target: self.value("target")?,
            actor: self.value("actor")?,
            priority: self.value("priority")?,
            metadata: self.json("metadata")?,
            attempts: self.value("attempts")?,
            was_deferred: self.flag("was_deferred")?,
            may_have_landed: self.flag("may_have_landed")?,
            created_at: self.time("created_at")?,
            updated_at: self.time("updated_at")?,
            next_attempt_at: is_waiting.then_some(self.time("next_attempt_at")?),
            last_error: self.value("last_error")?,
            last_error_kind: self.value("last_error_kind")?,
            request_id: self.value("request_id")?,
            result: self.json("result")?,
            payload: Value::Null,
        })
    }

    fn sender(&self) -> Result<Sender, Self::Error> {
        Ok(Sender { upstream: self.value("upstream")?, credential: self.value("credential")? })
    }

    fn job(&self) -> Result<Job, Self::Error> {
        Ok(Job {
            id: self.value("id")?,
            trigger: self.value("trigger_name")?,
            project: self.value("project")?,
            state: self.value("state")?,
            reason: self.value("reason")?,
            attempts: self.value("attempts")?,
            max_attempts: self.value("max_attempts")?,
            started_at: self.optional_time("started_at")?,
            finished_at: self.optional_time("finished_at")?,
            event: self.json("event")?,
            claims: self.value("claims")?,
        })
    }
}
