//! Keeping inside the two buckets and the limit on searches.

use std::time::Duration;

use forgegate_core::transport::Transport;
use forgegate_core::{Context, ErrorKind, IssueFilter, LimitKind, Priority};
use forgegate_testkit::conformance::Fixture;
use tokio::time::{Instant, sleep};

use crate::rig::{Rig, START, graphql, now, title_of};

const SECOND: Duration = Duration::from_secs(1);

fn search(term: usize) -> forgegate_core::transport::Request {
    graphql(&format!(r#"{{ searchIssues(term: "{term}") {{ nodes {{ id }} }} }}"#))
}

#[tokio::test(start_paused = true)]
async fn a_400_is_a_limit_that_ends_with_the_refill_and_not_the_reset() {
    let rig = Rig::with_issues(1);
    rig.linear.exhaust().await;
    let error = rig.tracker().comment(&now(), "1", "now").await.unwrap_err();
    let limit = error.rate_limit().unwrap();
    assert_eq!(
        (error.kind(), limit.kind, limit.resource.as_str()),
        (ErrorKind::RateLimited, LimitKind::Primary, "requests")
    );
    assert!(limit.retry_after < 2 * SECOND && limit.reset_at < START + 2 * SECOND, "{limit:?}");

    let began = Instant::now();
    rig.tracker().comment(&Context::default(), "1", "soon").await.unwrap();
    assert!(began.elapsed() < 3 * SECOND, "{:?}", began.elapsed());
    assert_eq!(rig.statuses(), [400, 200]);
}

#[tokio::test(start_paused = true)]
async fn both_buckets_are_reported_and_refill_between_replies() {
    let rig = Rig::with_issues(1);
    rig.linear.state().set_limits(3600, 36_000);
    rig.tracker().issues(&now(), &IssueFilter::default()).await.unwrap();
    let points = rig.linear.totals().cost;
    let left = async || {
        let quotas = rig.tracker().rate_limit_status(&now()).await.unwrap();
        Vec::from_iter(quotas.into_iter().map(|quota| (quota.resource, quota.remaining.unwrap())))
    };
    assert_eq!(left().await, [("complexity".into(), 36_000 - points), ("requests".into(), 3599)]);
    sleep(10 * SECOND).await;
    assert_eq!(left().await, [("complexity".into(), 36_100 - points), ("requests".into(), 3600)]);
}

#[tokio::test(start_paused = true)]
async fn points_can_run_out_first_and_then_a_light_query_still_goes() {
    let rig = Rig::with_issues(1);
    rig.linear.state().set_limits(2500, 5000);
    let urgent = now().with_priority(Priority::Write);
    rig.tracker().issues(&urgent, &IssueFilter::default()).await.unwrap();
    let error = rig.tracker().issues(&urgent, &IssueFilter::default()).await.unwrap_err();
    assert_eq!(error.rate_limit().unwrap().resource, "complexity");
    rig.tracker().issue(&urgent, "1").await.unwrap();
    assert_eq!(rig.statuses(), [200, 200]);
}

#[tokio::test(start_paused = true)]
async fn a_cached_answer_carries_the_current_counts_with_resets_in_milliseconds() {
    let rig = Rig::with_issues(2);
    for id in ["ENG-1", "ENG-2"] {
        rig.relay(title_of(id)).await.unwrap();
    }
    let cached = rig.relay(title_of("ENG-1")).await.unwrap();
    assert_eq!((rig.statuses().len(), cached.header("x-ratelimit-requests-remaining")), (2, Some("2498")));
    let reset: i64 = cached.header("x-ratelimit-requests-reset").unwrap().parse().unwrap();
    assert!((1..=3_600_000).contains(&(reset - START.timestamp_millis())), "{reset}");
}

#[tokio::test(start_paused = true)]
async fn greedy_polling_follows_the_refill_and_leaves_room_for_a_write() {
    let rig = Rig::with_issues(1);
    rig.linear.state().set_limits(300, 3_000_000);
    let (poller, tracker) = (now().with_priority(Priority::Background), rig.tracker());
    for _ in 0..1800 {
        tracker.issue(&poller, "1").await.ok();
        sleep(4 * SECOND).await;
    }
    tracker.comment(&now(), "1", "urgent").await.unwrap();
    let totals = rig.linear.totals();
    assert!(totals.refusals == 0 && totals.calls > 450, "{totals:?}");
}

#[tokio::test(start_paused = true)]
async fn searches_are_held_under_their_own_limit() {
    let rig = Rig::with_issues(1);
    for term in 0..70 {
        rig.engine.send(&now().with_max_wait(120 * SECOND), search(term)).await.unwrap();
    }
    assert_eq!(rig.statuses(), [200; 70]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_search_pauses_only_searches() {
    let rig = Rig::with_issues(1);
    for term in 0..30 {
        rig.linear.send(&now(), search(term)).await.unwrap();
    }
    rig.linear.clear_log();
    for term in [1, 2] {
        let error = rig.relay(search(term)).await.unwrap_err();
        let limit = error.rate_limit().unwrap();
        assert_eq!((limit.resource.as_str(), limit.reset_at), ("searchIssues", START + 60 * SECOND));
    }
    rig.tracker().issue(&now(), "1").await.unwrap();
    assert_eq!(rig.statuses(), [400, 200]);
}
