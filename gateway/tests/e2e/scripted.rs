//! An upstream that says yes to everything, for tests of what the gateway itself does to requests and replies.

use forgegate::Clock;
use forgegate_testkit::{Answer, Call, Server, Service, Simulator};
use serde_json::{Value, json};

use crate::harness::{Gateway, Home};

/// Answers with the request's own URL.
pub(crate) struct Echo;

impl Service for Echo {
    fn answer(&mut self, call: &Call) -> Answer {
        Answer::json(200, &json!({ "url": call.url.as_str() }))
    }
}

pub(crate) async fn echo(base_url: &str) -> (Simulator<Echo>, Server) {
    let upstream = Simulator::new(Echo, base_url.parse().unwrap(), Clock::default());
    let server = upstream.serve().await.unwrap();
    (upstream, server)
}

/// A config whose upstream `github`, and so the socket's `api.github.com`, is `server`.
pub(crate) fn config(server: &Server, extra: Value) -> Value {
    let github = json!({ "base_url": server.url().as_str(), "hosts": ["api.github.com"], "token_env": "TEST_TOKEN" });
    let mut config = json!({ "upstreams": { "github": github } });
    config.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    config
}

/// A gateway in front of an [`Echo`].
pub(crate) struct Stage {
    pub(crate) gateway: Gateway,
    pub(crate) home: Home,
    pub(crate) upstream: Simulator<Echo>,
    pub(crate) server: Server,
}

impl Stage {
    pub(crate) async fn new() -> Self {
        Self::with(json!({})).await
    }

    pub(crate) async fn with(extra: Value) -> Self {
        let (upstream, server) = echo("https://api.github.com").await;
        let home = Home::new(config(&server, extra));
        Self { gateway: home.serve().await, home, upstream, server }
    }
}

/// A home with no gateway yet, whose upstream is an [`Echo`].
pub(crate) async fn idle_home(extra: Value) -> (Home, Server) {
    let (_, server) = echo("https://api.github.com").await;
    (Home::new(config(&server, extra)), server)
}
