mod change;
#[cfg(feature = "postgres")]
pub(super) mod export;
mod find;

use std::time::Duration;

use async_trait::async_trait;

use super::Sqlite;
use crate::{
    Admission, Backlog, Lease, NewWrite, QueueStore, QueueSummary, QueuedWrite, Result, Revision, Sender, Settlement,
    WriteFilter,
};

#[async_trait]
impl QueueStore for Sqlite {
    async fn add_write(&self, write: NewWrite, capacity: u64, term: Duration) -> Result<Admission> {
        self.write(move |db, now| change::add(db, now, write, capacity, term)).await
    }

    async fn claim_write(&self, sender: &Sender, term: Duration) -> Result<Option<(QueuedWrite, Lease)>> {
        let sender = sender.clone();
        self.write(move |db, now| {
            find::next_due(db, now, &sender)?.map(|position| change::lease(db, now, position, term)).transpose()
        })
        .await
    }

    async fn renew_lease(&self, lease: &Lease, term: Duration) -> Result<bool> {
        let lease = lease.clone();
        self.write(move |db, now| change::renew(db, now, &lease, term)).await
    }

    async fn settle_write(&self, lease: &Lease, settlement: Settlement) -> Result<Option<QueuedWrite>> {
        let lease = lease.clone();
        self.write(move |db, now| change::settle(db, now, &lease, settlement)).await
    }

    async fn mark_answered(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.write(move |db, _| db.execute("UPDATE queue SET was_deferred = 0 WHERE id = ?", [id]).map(drop)).await
    }

    async fn expire_leases(&self, why: &str) -> Result<u64> {
        let why = why.to_owned();
        self.write(move |db, now| change::expire(db, now, &why)).await
    }

    async fn backlogs(&self) -> Result<Vec<Backlog>> {
        self.read(find::backlogs).await
    }

    async fn queued_write(&self, id: &str) -> Result<Option<QueuedWrite>> {
        let id = id.to_owned();
        self.read(move |db, _| find::by_id(db, &id)?.map(|row| find::with_payload(db, row)).transpose()).await
    }

    async fn queued_writes(&self, filter: WriteFilter) -> Result<Vec<QueuedWrite>> {
        self.read(move |db, _| find::matching(db, filter)).await
    }

    async fn queue_summary(&self) -> Result<QueueSummary> {
        self.read(find::summary).await
    }

    async fn retry_write(&self, id: &str, credential: Option<&str>) -> Result<Revision> {
        let (id, credential) = (id.to_owned(), credential.map(str::to_owned));
        self.write(move |db, now| change::revise(db, &id, |row| change::retry(db, now, row, credential))).await
    }

    async fn cancel_write(&self, id: &str) -> Result<Revision> {
        let id = id.to_owned();
        self.write(move |db, now| change::revise(db, &id, |row| change::cancel(db, now, row))).await
    }

    async fn prune_writes(&self, age: Duration, most: u32) -> Result<u64> {
        self.write(move |db, now| change::prune(db, now, age, most)).await
    }
}
