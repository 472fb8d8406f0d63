use async_trait::async_trait;
use chrono::{DateTime, Utc};
use forgegate_core::Result;
use futures_util::stream::BoxStream;

/// What turns a stored document into its next version. It is given `None` for a new one, and the database's time.
pub type Reviser<'a> = Box<dyn FnOnce(Option<&[u8]>, DateTime<Utc>) -> Vec<u8> + Send + 'a>;

/// The database through which the members of a [`Cluster`](super::Cluster) act as one. It holds no policy.
///
/// Any call may be dropped before it ends, and must then hold no lock. Nothing here has to survive a crash of the
/// database: budgets are learned again from the next replies.
#[async_trait]
pub trait SharedState: Send + Sync {
    /// The database's time.
    async fn now(&self) -> Result<DateTime<Utc>>;

    /// Replaces the document called `name` with what `revision` makes of it, while no other revision of it runs.
    ///
    /// The time is read once the lock is held. A document that has not been revised for a day may be forgotten.
    async fn revise(&self, name: &str, revision: Reviser<'_>) -> Result<()>;

    /// Sends `notice`, of at most 7,000 bytes, to every subscriber, the sender's own included.
    async fn publish(&self, notice: &str) -> Result<()>;

    /// The notices that are published from now on. The stream ends as soon as one may have been missed, and within
    /// seconds of the connection falling silent.
    async fn subscribe(&self) -> Result<BoxStream<'static, String>>;

    /// The answer under `key`, if it was fetched later than `after`.
    async fn answer(&self, key: &[u8; 32], after: DateTime<Utc>) -> Result<Option<Vec<u8>>>;

    /// Keeps `sealed` under `key`, unless an answer fetched later is there. Old answers may be dropped to make room.
    async fn keep_answer(&self, key: &[u8; 32], fetched_at: DateTime<Utc>, sealed: &[u8]) -> Result<()>;

    /// Drops the answer under `key`.
    async fn drop_answer(&self, key: &[u8; 32]) -> Result<()>;
}
