//! `rate_limit_status()`.

use std::time::Duration;

use forgegate_core::{Context, RateLimitInfo};
use forgegate_testkit::github::{ACCOUNT, Resource};

use crate::rig::Rig;

async fn budgets(rig: &Rig) -> [RateLimitInfo; 3] {
    let all = rig.scm("octo/app").rate_limit_status(&Context::default()).await.unwrap();
    ["core", "graphql", "search"].map(|name| all.iter().find(|budget| budget.resource == name).unwrap().clone())
}

#[tokio::test(start_paused = true)]
async fn it_gives_core_graphql_and_search_for_free() {
    let rig = Rig::new();
    rig.github.state().set_remaining(ACCOUNT, Resource::Graphql, 0);
    let figures = budgets(&rig).await.map(|budget| (budget.remaining, budget.limit, budget.is_limited));
    assert_eq!(figures, [(Some(5000), Some(5000), false), (Some(0), Some(5000), true), (Some(30), Some(30), false)]);
    assert_eq!(rig.github.totals().cost, 0);
}

#[tokio::test(start_paused = true)]
async fn it_shows_what_another_program_spent_since_the_last_call() {
    let rig = Rig::new();
    rig.scm("octo/app").summary(&Context::default(), 1).await.unwrap();
    rig.github.state().set_remaining(ACCOUNT, Resource::Graphql, 1200);
    assert_eq!(budgets(&rig).await[1].remaining, Some(1200));
}

#[tokio::test(start_paused = true)]
async fn during_a_cooldown_it_says_so_and_sends_nothing() {
    let rig = Rig::new();
    rig.github.state().block(ACCOUNT, Duration::from_secs(90), true);
    rig.tracker("octo/app").issue(&Context::default(), "9").await.unwrap_err();
    assert_eq!(budgets(&rig).await.map(|budget| budget.is_limited), [true; 3]);
    assert_eq!(rig.github.totals().calls, 1);
}

#[tokio::test(start_paused = true)]
async fn a_server_without_limits_has_no_figures() {
    let rig = Rig::new();
    rig.github.state().limits.enabled = false;
    rig.scm("octo/app").summary(&Context::default(), 1).await.unwrap();
    let all = rig.scm("octo/app").rate_limit_status(&Context::default()).await.unwrap();
    assert!(all.iter().all(|budget| budget.remaining.is_none() && !budget.is_limited), "{all:?}");
}
