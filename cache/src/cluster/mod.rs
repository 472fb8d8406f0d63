//! Several processes that share their budgets, their answers and their invalidations.

mod link;
mod notice;
mod relay;
mod state;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::sync::DropGuard;

pub(crate) use self::link::Link;
pub(crate) use self::notice::{Announcement, News};
pub use self::state::{Reviser, SharedState};
use crate::Engine;

/// How far two members' readings of the database's clock may differ.
pub(crate) const CLOCK_ERROR: Duration = Duration::from_millis(50);

/// This process's membership of a cluster. Its engines act as one with those of the same name in the other members.
///
/// Keep it for as long as the engines are used. Once it is dropped they behave as if the database were away: they go on
/// by themselves, on a cautious share of each limit.
pub struct Cluster {
    link: Arc<Link>,
    _leave: DropGuard,
}

/// What can be set on a [`Cluster`]. Start from the default and change fields.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterSettings {
    /// Whether answers are shared, each encrypted under a key from its credential; true.
    pub shares_answers: bool,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self { shares_answers: true }
    }
}

impl Cluster {
    /// Joins `engines`, which should not have been used yet, to the cluster that meets in `state`.
    ///
    /// It returns after the first attempt to reach the database, and goes on trying if that failed. An engine stays
    /// with the first cluster that it joins.
    pub async fn join(state: Arc<dyn SharedState>, engines: Vec<Engine>, settings: ClusterSettings) -> Self {
        let (link, outbox) = Link::new(state, settings);
        engines.iter().for_each(|engine| engine.join(&link));
        let (tried, first_attempt) = oneshot::channel();
        link.spawn(relay::publish(link.clone(), outbox));
        link.spawn(relay::keep_timelines(engines.clone()));
        link.spawn(relay::listen(link.clone(), engines, tried));
        let cluster = Self { _leave: link.stopping.clone().drop_guard(), link };
        let _ = first_attempt.await;
        // An answer that may be from before the joining cannot be trusted. From here on, none seems to be.
        tokio::time::sleep(2 * CLOCK_ERROR).await;
        cluster
    }

    /// Waits up to 2 s until the others have been told of this member's writes. Call it before the process ends.
    pub async fn flush(&self) {
        self.link.flush().await;
    }

    /// Whether this member hears from the others now.
    pub fn is_connected(&self) -> bool {
        self.link.is_listening()
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("is_connected", &self.is_connected()).finish_non_exhaustive()
    }
}
