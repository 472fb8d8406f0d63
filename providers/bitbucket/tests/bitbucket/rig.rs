//! An engine in front of a simulated Bitbucket.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use forgegate_bitbucket::Bitbucket;
use forgegate_cache::{Engine, QuotaManager};
use forgegate_core::provider::{Connection, Dialect, Plugin, Token};
use forgegate_core::transport::{Method, Reply, Request};
use forgegate_core::{Clock, Context, MaxAge, RateLimitInfo, Scm, Source};
use forgegate_testkit::bitbucket::{BitbucketService, REPO, TOKEN};
use forgegate_testkit::conformance::PullSeed;
use forgegate_testkit::{Answer, Simulator};
use serde_json::Value;

pub(crate) const START: DateTime<Utc> = DateTime::from_timestamp_secs(1_800_000_000).unwrap();
pub(crate) const GATEWAY: &str = "http://127.0.0.1:7878/bitbucket";

pub(crate) fn simulator() -> Simulator<BitbucketService> {
    BitbucketService::simulator(Clock::simulated(START))
}

pub(crate) fn dialect() -> Arc<dyn Dialect> {
    Bitbucket.dialect("https://api.bitbucket.test".parse().unwrap())
}

/// A caller that wants the provider's own answer, and does not wait for budget.
pub(crate) fn now() -> Context {
    Context::default().with_max_age(MaxAge::Latest).with_max_wait(Duration::ZERO)
}

/// What a client sends to `path` under the repository. With a null `body` it is a GET, and else a POST.
pub(crate) fn request(path: &str, body: Value) -> Request {
    let url = dialect().resolve(&format!("/2.0/repositories/{REPO}{path}")).unwrap();
    let mut request = if body.is_null() { Request::get(url) } else { Request::json(Method::POST, url, &body) };
    dialect().authorize(&Token::new(TOKEN), &mut request.headers).unwrap();
    request
}

pub(crate) fn get(path: &str) -> Request {
    request(path, Value::Null)
}

pub(crate) struct Rig {
    pub(crate) bitbucket: Simulator<BitbucketService>,
    pub(crate) engine: Engine,
    pub(crate) scm: Arc<dyn Scm>,
    /// The head of each pull request, from number 1 on.
    pub(crate) heads: Vec<String>,
}

impl Rig {
    pub(crate) fn with_pulls(count: usize) -> Self {
        let bitbucket = simulator();
        let open = |number| bitbucket.state().add_pull(&PullSeed::builder(format!("branch-{number}")).build()).head_sha;
        let heads = (1..=count).map(open).collect();
        let engine = Engine::builder("bitbucket", dialect(), Arc::new(bitbucket.clone()));
        let engine = engine.quota(QuotaManager::with_clock(bitbucket.clock().clone())).build().unwrap();
        let connection = Connection::new(Arc::new(engine.clone()), dialect(), Arc::new(Token::new(TOKEN)));
        Self { scm: Bitbucket.scm(connection, REPO).unwrap(), bitbucket, engine, heads }
    }

    pub(crate) async fn quota(&self) -> RateLimitInfo {
        self.scm.rate_limit_status(&now()).await.unwrap().remove(0)
    }

    /// Sends `request` as the gateway does.
    pub(crate) async fn relay(&self, request: Request) -> Reply {
        self.engine.relay(&Context::default(), request, GATEWAY).await.unwrap().collect(usize::MAX).await.unwrap()
    }

    /// Reads each of `paths`, and says which came from the cache.
    pub(crate) async fn cached(&self, paths: &[&str]) -> Vec<bool> {
        let mut cached = Vec::new();
        for path in paths {
            let reply = self.relay(get(path)).await;
            assert_eq!(reply.status, 200, "{path}");
            cached.push(reply.freshness.unwrap().source == Source::Cache);
        }
        cached
    }

    /// From now on, a request whose path ends in `end` gets `body`.
    pub(crate) fn answer(&self, end: &'static str, body: Value) {
        let answer = move || Answer::json(200, &body);
        self.bitbucket.replace(usize::MAX, move |call| call.url.path().ends_with(end).then(&answer));
    }

    pub(crate) fn posts(&self) -> usize {
        self.bitbucket.received().iter().filter(|call| call.method == Method::POST).count()
    }
}
