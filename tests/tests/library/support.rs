use std::sync::Arc;

use forgegate::{Builder, Clock, Config, Forgegate, Project};
use forgegate_testkit::Simulator;
use forgegate_testkit::github::{GitHub, TOKEN, World};

pub(crate) const REPO: &str = "octo/app";
pub(crate) const CONFIG: &str =
    "projects: { app: { repo: octo/app, scm: { plugin: github }, tracker: { plugin: github } } }";

/// The demo world, on a clock that follows paused time.
pub(crate) fn github() -> Simulator<GitHub> {
    GitHub::new(World::demo(Clock::simulated("2026-03-01T12:00:00Z".parse().unwrap()))).start()
}

pub(crate) fn builder(yaml: &str, github: &Simulator<GitHub>) -> Builder {
    let builder = Forgegate::builder().config(&Config::parse(yaml).unwrap()).clock(github.clock().clone());
    builder.transport("github", Arc::new(github.clone())).token("github", TOKEN)
}

/// The project `app` of `yaml`.
pub(crate) fn app(yaml: &str, github: &Simulator<GitHub>) -> Project {
    builder(yaml, github).build().unwrap().project("app").unwrap().clone()
}
