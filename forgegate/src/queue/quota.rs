//! Keeps cooldowns and budgets across restarts, so that a crash loop does not hammer a limited provider.

use std::sync::Arc;
use std::time::Duration;

use forgegate_cache::{QuotaManager, QuotaSnapshot};
use forgegate_store::{Result, Store};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const NAME: &str = "quota";
/// How often ordinary spending is stored. A limit is stored as soon as it is learned.
const SAVE_EVERY: Duration = Duration::from_secs(5);
/// The rest after a save, for each byte of it. Thousands of accounts that each meet a limit must not keep it saving.
const REST_PER_BYTE: Duration = Duration::from_micros(2);

pub(super) struct QuotaKeeper {
    quota: QuotaManager,
    store: Arc<dyn Store>,
    /// What the store held when we last read or wrote it.
    stored: Option<String>,
}

impl QuotaKeeper {
    pub(super) fn new(quota: QuotaManager, store: Arc<dyn Store>) -> Self {
        Self { quota, store, stored: None }
    }

    /// Saves what changes until `stopping`, and once more then.
    pub(super) async fn keep(mut self, stopping: CancellationToken) {
        let mut saved = None::<QuotaSnapshot>;
        loop {
            let is_last = stopping.run_until_cancelled(timeout(SAVE_EVERY, self.quota.limit_learned())).await.is_none();
            let snapshot = self.quota.snapshot();
            // A process with no engine of its own knows nothing, and must not wipe out what its gateway stored.
            if snapshot != QuotaSnapshot::default() && saved.as_ref() != Some(&snapshot) {
                match self.save().await {
                    Ok(()) => saved = Some(snapshot),
                    Err(error) => tracing::warn!("cannot store the budgets: {error}"),
                }
            }
            if is_last {
                return;
            }
            let bytes = self.stored.as_ref().map_or(0, String::len);
            stopping.run_until_cancelled(sleep(REST_PER_BYTE.mul_f64(bytes as f64))).await;
        }
    }

    /// Learns what an earlier run, or another process, has stored.
    pub(super) async fn take_in(&mut self) -> Result<()> {
        let stored = self.store.snapshot(NAME).await?;
        if let Some(text) = stored.as_ref().filter(|_| stored != self.stored) {
            match serde_json::from_str(text) {
                Ok(snapshot) => self.quota.restore(snapshot),
                Err(error) => tracing::warn!("the stored budgets cannot be read, and will be learned anew: {error}"),
            }
        }
        self.stored = stored;
        Ok(())
    }

    async fn save(&mut self) -> Result<()> {
        self.take_in().await?;
        let text = serde_json::to_string(&self.quota.snapshot()).unwrap_or_default();
        self.store.save_snapshot(NAME, text.clone()).await?;
        self.stored = Some(text);
        Ok(())
    }
}
