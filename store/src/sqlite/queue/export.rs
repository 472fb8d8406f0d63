//! Giving rows up to another store.

use super::{change, find};
use crate::{QueuedWrite, Result, Sqlite, StoreError, StoreErrorKind, WriteFilter, WriteState};

/// All that another store needs of a row.
pub(crate) struct Departing {
    pub(crate) row: QueuedWrite,
    pub(crate) key: Option<String>,
    pub(crate) is_repeatable: bool,
}

impl Sqlite {
    /// Gives the oldest open row, if there is one, to `take`, and cancels it here if that succeeds. The file stays locked
    /// meanwhile, so that no process starts to send the row.
    pub(crate) async fn hand_over<T: Send + 'static>(
        &self,
        take: impl FnOnce(Departing) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        self.write(move |db, now| {
            if find::counts(db)?.get(&WriteState::Sending).is_some_and(|rows| *rows > 0) {
                let message = "a process is sending writes from SQLite; stop it, wait ten seconds, and try again";
                return Ok(Err(StoreError::new(StoreErrorKind::Unavailable, message)));
            }
            let states = WriteState::ALL.iter().copied().filter(|state| state.is_open()).collect();
            let Some(oldest) = find::matching(db, WriteFilter { states, limit: 1, ..WriteFilter::default() })?.pop()
            else {
                return Ok(Ok(None));
            };
            let row = find::with_payload(db, find::at(db, oldest.position)?)?;
            let sql = "SELECT key, is_repeatable FROM queue WHERE position = ?";
            let (key, is_repeatable) = db.query_row(sql, [row.position], |row| row.try_into())?;
            let taken = take(Departing { row, key, is_repeatable });
            if taken.is_ok() {
                let note = "UPDATE queue SET last_error = 'it was moved to PostgreSQL' WHERE position = ?";
                db.execute(note, [oldest.position])?;
                change::revise(db, &oldest.id, |row| change::cancel(db, now, row))?;
            }
            Ok(taken.map(Some))
        })
        .await?
    }
}
