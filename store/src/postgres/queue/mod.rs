pub(super) mod change;
mod find;

use std::time::Duration;

use async_trait::async_trait;
use forgegate_core::TimeExt;

use self::change::Order;
use super::Postgres;
use super::param::{lock_id, params};
use crate::{
    Admission, Backlog, Lease, NewWrite, QueueStore, QueueSummary, QueuedWrite, Result, Revision, Sender, Settlement,
    WriteFilter,
};

/// What the rows that keep an order among themselves have in common.
pub(super) fn line_of(upstream: &str, target: &str) -> i64 {
    lock_id(&["line", upstream, target])
}

#[async_trait]
impl QueueStore for Postgres {
    async fn add_write(&self, write: NewWrite, capacity: u64, term: Duration) -> Result<Admission> {
        let mut db = self.0.records.begin().await?;
        let admission = change::add(&mut db, write, capacity, term).await?;
        db.commit(admission).await
    }

    async fn claim_write(&self, sender: &Sender, term: Duration) -> Result<Option<(QueuedWrite, Lease)>> {
        let mut db = self.0.records.begin().await?;
        let claimed = change::claim(&mut db, sender, term).await?;
        db.commit(claimed).await
    }

    async fn renew_lease(&self, lease: &Lease, term: Duration) -> Result<bool> {
        let mut db = self.0.records.session().await?;
        let ends_at = db.now().await?.plus(term);
        let sql = "UPDATE queue SET lease_ends_at = $1 WHERE id = $2 AND lease = $3 AND state = 'sending'";
        Ok(db.execute(sql, params![ends_at, lease.id, lease.number]).await? > 0)
    }

    async fn settle_write(&self, lease: &Lease, settlement: Settlement) -> Result<Option<QueuedWrite>> {
        let mut db = self.0.records.begin().await?;
        let row = change::settle(&mut db, lease, settlement).await?;
        db.commit(row).await
    }

    async fn mark_answered(&self, id: &str) -> Result<()> {
        let sql = "UPDATE queue SET was_deferred = false WHERE id = $1";
        self.0.records.session().await?.execute(sql, params![id]).await.map(drop)
    }

    async fn expire_leases(&self, why: &str) -> Result<u64> {
        let mut db = self.0.records.begin().await?;
        let expired = change::expire(&mut db, why).await?;
        db.commit(expired).await
    }

    async fn backlogs(&self) -> Result<Vec<Backlog>> {
        find::backlogs(&mut self.0.records.session().await?).await
    }

    async fn queued_write(&self, id: &str) -> Result<Option<QueuedWrite>> {
        find::whole(&mut self.0.records.session().await?, "id = $1", params![id]).await
    }

    async fn queued_writes(&self, filter: WriteFilter) -> Result<Vec<QueuedWrite>> {
        find::matching(&mut self.0.records.session().await?, filter).await
    }

    async fn queue_summary(&self) -> Result<QueueSummary> {
        find::summary(&mut self.0.records.session().await?).await
    }

    async fn retry_write(&self, id: &str, credential: Option<&str>) -> Result<Revision> {
        let mut db = self.0.records.begin().await?;
        let revision = change::revise(&mut db, id, Order::Retry(credential)).await?;
        db.commit(revision).await
    }

    async fn cancel_write(&self, id: &str) -> Result<Revision> {
        let mut db = self.0.records.begin().await?;
        let revision = change::revise(&mut db, id, Order::Cancel).await?;
        db.commit(revision).await
    }

    async fn prune_writes(&self, age: Duration, most: u32) -> Result<u64> {
        let mut db = self.0.records.begin().await?;
        let pruned = change::prune(&mut db, age, most).await?;
        db.commit(pruned).await
    }
}
