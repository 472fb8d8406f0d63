use async_trait::async_trait;

use crate::Result;

/// Keeps small named documents, such as the state of the budgets, from one run to the next.
#[async_trait]
pub trait SnapshotStore: Send + Sync {
    /// Replaces the snapshot called `name`.
    async fn save_snapshot(&self, name: &str, text: String) -> Result<()>;

    /// The snapshot that was last saved as `name`.
    async fn snapshot(&self, name: &str) -> Result<Option<String>>;
}
