//! A home whose config leads to a simulated GitHub.

use forgegate_testkit::github::GitHub;
use forgegate_testkit::{Server, Simulator};
use serde_json::json;

use crate::harness::Home;
use crate::scripted::config;

pub(crate) struct Forge {
    pub(crate) home: Home,
    pub(crate) github: Simulator<GitHub>,
    _servers: [Server; 2],
}

impl Forge {
    /// The demo world, whose `octo/app` is the project `app`. No gateway runs yet.
    pub(crate) async fn new() -> Self {
        let github = GitHub::default().start();
        let servers = [github.serve().await.unwrap(), github.serve_storage().await.unwrap()];
        let projects = json!({ "projects": { "app": { "repo": "octo/app", "scm": { "plugin": "github" } } } });
        Self { home: Home::new(config(&servers[0], projects)), github, _servers: servers }
    }
}
