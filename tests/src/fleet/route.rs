//! The ways from a caller to GitHub that are compared.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use forgegate_cache::{Cluster, Engine, QuotaManager, TtlCache};
use forgegate_core::provider::{Delivery, Plugin};
use forgegate_core::transport::{Request, Transport};
use forgegate_core::{Context, MaxAge};
use forgegate_testkit::Simulator;
use forgegate_testkit::github::GitHub;
use serde_json::Value;

use crate::memory::Connection;

/// How a fleet reaches GitHub.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Every request goes to GitHub.
    Direct,
    /// Through a shared cache that keeps each answer for 30 s.
    PlainCache,
    /// Through the engine, with the settings that the gateway gives gh.
    Forgegate,
    /// The same, and a webhook announces each change half a second after it.
    Webhooks,
    /// Through three engines in a cluster, with no webhooks. Its database is in memory and answers in 2 ms.
    Cluster,
}

pub(super) enum Path {
    Direct(Simulator<GitHub>),
    PlainCache(Simulator<GitHub>, TtlCache<Bytes, Arc<Value>>),
    Engine(Engine),
    Cluster(Vec<(Engine, Cluster)>),
}

impl Path {
    pub(super) async fn new(route: Route, github: Simulator<GitHub>) -> Self {
        let clock = github.clock().clone();
        match route {
            Route::Direct => Self::Direct(github),
            Route::PlainCache => {
                Self::PlainCache(github, TtlCache::new().with_ttl(Duration::from_secs(30)).with_clock(clock))
            }
            Route::Forgegate | Route::Webhooks => Self::Engine(engine(&github)),
            Route::Cluster => {
                let (tables, mut members) = (Arc::default(), Vec::new());
                for engine in [(); 3].map(|()| engine(&github)) {
                    let database = Connection::new(&tables, &clock);
                    members.push((engine.clone(), Cluster::join(database, vec![engine], Default::default()).await));
                }
                Self::Cluster(members)
            }
        }
    }

    pub(super) fn announce(&self, delivery: &Delivery) {
        if let Self::Engine(engine) = self {
            engine.announce(delivery);
        }
    }

    /// The answer's `data`, or `None` if the request was refused.
    pub(super) async fn ask(&self, actor: &str, request: Request, is_poll: bool) -> Option<Arc<Value>> {
        let context = Context::new(actor).with_max_wait(Duration::from_secs(60));
        let context = context.with_max_age(MaxAge::Preferably(Duration::from_secs(5)));
        match self {
            Self::PlainCache(github, cache) if is_poll => {
                let key = request.body.as_bytes()?.clone();
                if let Some(data) = cache.get(&key) {
                    return Some(data);
                }
                data_of(github, &context, request).await.inspect(|data| cache.insert(key, data.clone()))
            }
            Self::Direct(github) | Self::PlainCache(github, _) => data_of(github, &context, request).await,
            Self::Engine(engine) => data_of(engine, &context, request).await,
            Self::Cluster(members) => {
                let home = actor.bytes().map(usize::from).sum::<usize>() % members.len();
                data_of(&members[home].0, &context, request).await
            }
        }
    }
}

fn engine(github: &Simulator<GitHub>) -> Engine {
    let dialect = forgegate_github::GitHub.dialect(github.base_url().clone());
    let builder = Engine::builder("github", dialect, Arc::new(github.clone()));
    builder.quota(QuotaManager::with_clock(github.clock().clone())).build().unwrap()
}

async fn data_of(transport: &dyn Transport, context: &Context, request: Request) -> Option<Arc<Value>> {
    let reply = transport.send(context, request).await.ok()?.collect(1 << 20).await.ok()?;
    let mut body: Value = reply.json().ok()?;
    (reply.status.is_success() && body.get("errors").is_none()).then(|| Arc::new(body["data"].take()))
}
