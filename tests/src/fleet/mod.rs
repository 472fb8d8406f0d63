//! A fleet of agents on one token, in simulated time. The method is in `docs/benchmarks.md`.

mod cast;
mod route;
mod score;

use std::sync::Arc;
use std::time::Duration;

use chrono::DateTime;
use forgegate_core::Clock;
use forgegate_testkit::github::{GitHub, Latency, World};
use tokio::task::JoinSet;

use self::cast::Stage;
pub use self::route::Route;
pub use self::score::{Figures, Spread};

const REPO: &str = "octo/app";

/// Runs `agents` for `length` of simulated time, on a runtime of its own.
pub fn run(route: Route, agents: u64, length: Duration) -> Figures {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let mut world = World::new(Clock::simulated(DateTime::from_timestamp_secs(1_800_000_000).unwrap()));
        world.add_repo(REPO).add_pulls(agents);
        let mut github = GitHub::new(world);
        github.latency = Latency { base: Duration::from_millis(200), per_root: Duration::from_millis(10) };
        github.limits.response_time_per_minute = Some(Duration::from_secs(90));
        let stage = Arc::new(Stage::new(github.start(), route, agents, length).await);

        let mut cast = JoinSet::new();
        for number in 1..=agents {
            cast.spawn(stage.clone().agent(number));
            cast.spawn(stage.clone().developer(number));
        }
        cast.spawn(stage.clone().person());
        cast.spawn(stage.clone().spinner());
        tokio::time::sleep(length).await;
        cast.shutdown().await;
        stage.figures()
    })
}
