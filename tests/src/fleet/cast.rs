//! Who does what in a run.

use std::sync::Arc;
use std::time::Duration;

use forgegate_core::transport::Request;
use forgegate_testkit::Simulator;
use forgegate_testkit::github::{ACCOUNT, GitHub, Outcome, Resource};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};

use super::route::Path;
use super::score::{Score, Version};
use super::{Figures, REPO, Route};
use crate::{gh, hooks};

const POLL_INTERVAL: Duration = Duration::from_secs(10);
const BUILD_TIME: Duration = Duration::from_secs(180);
const COMMENT_INTERVAL: Duration = Duration::from_secs(30);
const DELIVERY_TIME: Duration = Duration::from_millis(500);
const SPIN_PAUSE: Duration = Duration::from_millis(100);
/// Nothing changes this close to the end, so that a change that was never seen had its chance.
const QUIET_END: Duration = Duration::from_secs(120);

pub(super) struct Stage {
    github: Simulator<GitHub>,
    path: Path,
    has_webhooks: bool,
    agents: u64,
    began: Instant,
    length: Duration,
    score: Mutex<Score>,
}

impl Stage {
    pub(super) async fn new(github: Simulator<GitHub>, route: Route, agents: u64, length: Duration) -> Self {
        let path = Path::new(route, github.clone()).await;
        Self {
            github,
            path,
            has_webhooks: route == Route::Webhooks,
            agents,
            began: Instant::now(),
            length,
            score: Mutex::default(),
        }
    }

    /// Runs `gh pr view` and `gh pr checks` on its own pull request.
    pub(super) async fn agent(self: Arc<Self>, number: u64) {
        let (actor, id) = (format!("agent-{number}"), self.github.state().world.item(REPO, number).unwrap().node_id());
        let polls = [gh::view(number), gh::find_for_checks(number), gh::checks(&id)];
        let mut ticks =
            interval_at(self.began + POLL_INTERVAL.mul_f64(number as f64 / self.agents as f64), POLL_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let view = self.poll(&actor, &polls[0]).await;
            let Some(_) = self.poll(&actor, &polls[1]).await else { continue };
            let (Some(view), Some(checks)) = (view, self.poll(&actor, &polls[2]).await) else { continue };
            let commit = &checks["node"]["statusCheckRollup"]["nodes"][0]["commit"];
            let version = Version {
                head: view["repository"]["pullRequest"]["headRefOid"].as_str().unwrap().to_owned(),
                is_built: commit["statusCheckRollup"]["contexts"]["nodes"][0]["status"] == "COMPLETED",
            };
            self.score.lock().saw(number, &version);
        }
    }

    async fn poll(&self, actor: &str, request: &Request) -> Option<Arc<Value>> {
        let began = Instant::now();
        let data = self.path.ask(actor, request.try_clone().unwrap(), true).await;
        self.score.lock().polled(began.elapsed(), data.is_some());
        data
    }

    /// Pushes to a pull request about every ten minutes, and its build ends three minutes later.
    pub(super) async fn developer(self: Arc<Self>, number: u64) {
        let mut random = fastrand::Rng::with_seed(number);
        for is_built in [true, false].into_iter().cycle() {
            let first = self.began.elapsed().is_zero();
            sleep(if is_built && !first { BUILD_TIME } else { Duration::from_millis(random.u64(30_000..810_000)) })
                .await;
            if self.began.elapsed() + QUIET_END > self.length {
                return;
            }
            let head = self.change(number, is_built);
            sleep(DELIVERY_TIME).await;
            if self.has_webhooks {
                self.path.announce(&if is_built { hooks::check_ran(&head) } else { hooks::pushed(number, &head) });
            }
        }
    }

    /// Ends a build or pushes, and returns the head.
    fn change(&self, number: u64, is_built: bool) -> String {
        let mut github = self.github.state();
        let head = &mut github.world.pull_mut(REPO, number).unwrap().head;
        if is_built {
            head.finish(Outcome::Success)
        } else {
            head.push()
        }
        self.score.lock().changed(number, Version { head: head.sha.clone(), is_built });
        head.sha.clone()
    }

    /// Runs `gh pr comment`: a lookup, then the write.
    pub(super) async fn person(self: Arc<Self>) {
        let mut random = fastrand::Rng::with_seed(0);
        loop {
            sleep(COMMENT_INTERVAL).await;
            let written = async {
                let found = self.path.ask("person", gh::find_for_comment(random.u64(1..=self.agents)), false).await?;
                let id = found["repository"]["pullRequest"]["id"].as_str()?;
                self.path.ask("person", gh::comment(id, "Please rebase."), false).await
            };
            let is_written = written.await.is_some();
            self.score.lock().wrote(is_written);
        }
    }

    /// Runs `gh pr view` in a loop.
    pub(super) async fn spinner(self: Arc<Self>) {
        let request = gh::pull_fields(1, "state mergeable id number");
        loop {
            self.path.ask("spinner", request.try_clone().unwrap(), true).await;
            let remaining = self.github.state().remaining(ACCOUNT, Resource::Graphql);
            self.score.lock().left(remaining);
            sleep(SPIN_PAUSE).await;
        }
    }

    pub(super) fn figures(&self) -> Figures {
        std::mem::take(&mut *self.score.lock()).figures(self.github.totals(), self.length)
    }
}
