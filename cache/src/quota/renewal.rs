//! The task that keeps an account's lease and its shared books up to date while the account is in use.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::Account;
use super::lease::Lease;
use super::shared::SharedBooks;
use crate::cluster::{Link, News};

/// How often a busy member reports.
const INTERVAL: Duration = Duration::from_millis(250);
/// How long it waits for the others to use or give up their leases.
const SHORT_WAIT: Duration = Duration::from_millis(100);
const LEAST_GAP: Duration = Duration::from_millis(5);
const RETRY: Duration = Duration::from_secs(1);

/// An account's place in a cluster.
pub(super) struct Sharing {
    link: Arc<Link>,
    upstream: Arc<str>,
    name: String,
    is_renewing: AtomicBool,
    urged: Notify,
    /// Whether the others are yet to be told of a limit.
    has_met_limit: AtomicBool,
}

impl Account {
    pub(crate) fn share(&self, link: &Arc<Link>, upstream: &Arc<str>, name: &str) {
        self.sharing.get_or_init(|| {
            self.books.lock().lease = Some(Lease::default());
            let (is_renewing, urged, has_met_limit) = Default::default();
            let (link, upstream, name) = (link.clone(), upstream.clone(), name.to_owned());
            Sharing { link, upstream, name, is_renewing, urged, has_met_limit }
        });
    }

    /// Sends nothing more until it has seen the shared books, in which another member has noted a limit.
    pub(crate) fn look_again(self: &Arc<Self>) {
        if let Some(lease) = &mut self.books.lock().lease {
            lease.until = Default::default();
        }
        self.renew_now();
    }

    pub(super) fn report_limit(self: &Arc<Self>) {
        self.sharing.get().inspect(|sharing| sharing.has_met_limit.store(true, SeqCst));
        self.renew_now();
    }

    pub(super) fn renew_now(self: &Arc<Self>) {
        self.sharing.get().inspect(|sharing| sharing.urged.notify_one());
        self.renew_soon();
    }

    pub(super) fn renew_soon(self: &Arc<Self>) {
        if let Some(sharing) = self.sharing.get().filter(|sharing| !sharing.is_renewing.swap(true, SeqCst)) {
            let renewer = Renewer(self.clone());
            sharing.link.spawn(async move { renewer.run().await });
        }
    }

    /// Returns how long to leave the database alone.
    async fn renew(&self, sharing: &Sharing) -> Duration {
        let Sharing { link, upstream, name, .. } = sharing;
        let has_met_limit = sharing.has_met_limit.swap(false, SeqCst);
        let (report, mut renewal) = (self.books.lock().report(self.clock.now()), None);
        let asked_at = Instant::now();
        let revision = |stored: Option<&[u8]>, now| {
            self.clock.align_with(now, asked_at);
            // Books that cannot be read are started again, from what the members know.
            let mut shared: SharedBooks = stored.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default();
            let own = (!shared.knows(&link.member)).then(|| self.books.lock().save_whole(now));
            renewal = Some((shared.renew(&link.member, &report, own, &*self.policy, now), now));
            serde_json::to_vec(&shared).unwrap_or_default()
        };
        let stored = Link::timely(link.state.revise(&format!("{upstream} {name}"), Box::new(revision))).await;
        let rest = match stored.ok().and(renewal) {
            Some((renewal, at)) => {
                let rest = if renewal.is_short { SHORT_WAIT } else { LEAST_GAP };
                self.books.lock().adopt(renewal, &*self.policy, at);
                if has_met_limit {
                    link.tell(upstream, News::Limited(name.clone()));
                }
                rest
            }
            None => {
                self.books.lock().cut_off(report);
                sharing.has_met_limit.fetch_or(has_met_limit, SeqCst);
                RETRY
            }
        };
        self.settled.notify_waiters();
        rest
    }

    fn has_news(&self) -> bool {
        self.books.lock().lease.as_ref().is_some_and(Lease::has_news)
    }
}

/// When the member leaves its cluster, dropping this lets the requests go on that were waiting for a lease.
struct Renewer(Arc<Account>);

impl Renewer {
    async fn run(&self) {
        let Some(sharing) = self.0.sharing.get() else { return };
        loop {
            let is_urged = timeout(INTERVAL, sharing.urged.notified()).await.is_ok();
            if is_urged || self.0.has_news() {
                sleep(self.0.renew(sharing).await).await;
                continue;
            }
            sharing.is_renewing.store(false, SeqCst);
            // News that came a moment ago found this task still running.
            if !self.0.has_news() || sharing.is_renewing.swap(true, SeqCst) {
                return;
            }
        }
    }
}

impl Drop for Renewer {
    fn drop(&mut self) {
        if self.0.sharing.get().is_some_and(|sharing| sharing.link.stopping.is_cancelled()) {
            self.0.books.lock().cut_off(Default::default());
            self.0.settled.notify_waiters();
        }
    }
}
