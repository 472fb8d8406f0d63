//! A limit that replies may say nothing of.

use std::time::Duration;

use forgegate_core::transport::Transport;
use forgegate_core::{ErrorKind, LimitKind, Priority, TimeExt};
use forgegate_testkit::bitbucket::QuotaHeaders;
use tokio::time::sleep;

use crate::rig::{Rig, START, get, now};

const MINUTE: Duration = Duration::from_secs(60);

/// A repository whose token may make 10 calls an hour, of which another program has just made `spent`.
async fn nearly_spent(headers: QuotaHeaders, spent: usize) -> Rig {
    let rig = Rig::with_pulls(2);
    rig.bitbucket.state().set_hourly_limit(10);
    rig.bitbucket.state().set_quota_headers(headers);
    for _ in 0..spent {
        rig.bitbucket.send(&now(), get("")).await.unwrap();
    }
    rig
}

/// Comments until one is held back, and says how many were posted.
async fn comment_until_limited(rig: &Rig, most: usize) -> usize {
    for posted in 0..most {
        if let Err(error) = rig.scm.comment(&now(), 1, "Again").await {
            assert_eq!(error.kind(), ErrorKind::RateLimited);
            return posted;
        }
    }
    most
}

#[tokio::test(start_paused = true)]
async fn with_no_headers_calls_are_counted_and_come_back_an_hour_after_they_were_made() {
    let rig = Rig::with_pulls(1);
    comment_until_limited(&rig, 600).await;
    let quota = rig.quota().await;
    assert_eq!((quota.remaining, quota.limit, quota.is_estimate), (Some(400), Some(1000), true));
    sleep(30 * MINUTE).await;
    assert_eq!(comment_until_limited(&rig, 1000).await, 400);
    sleep(31 * MINUTE).await;
    assert_eq!(comment_until_limited(&rig, 1000).await, 600);
    assert_eq!(rig.bitbucket.totals().refusals, 0);
}

#[tokio::test(start_paused = true)]
async fn a_304_is_counted() {
    let rig = Rig::with_pulls(1);
    for _ in 0..2 {
        rig.scm.summary(&now(), 1).await.unwrap();
    }
    assert_eq!((rig.bitbucket.received()[1].status.as_u16(), rig.quota().await.remaining), (304, Some(998)));
}

#[tokio::test(start_paused = true)]
async fn polling_stops_in_time_for_writes() {
    let rig = Rig::with_pulls(1);
    comment_until_limited(&rig, 850).await;
    let poll = rig.scm.summary(&now().with_priority(Priority::Background), 1).await;
    assert_eq!(poll.unwrap_err().kind(), ErrorKind::RateLimited);
    assert_eq!(comment_until_limited(&rig, 1000).await, 150);
}

#[tokio::test(start_paused = true)]
async fn a_stated_limit_replaces_the_assumed_one_and_near_limit_lowers_the_count() {
    let rig = nearly_spent(QuotaHeaders::NearLimit, 7).await;
    for expected in [9, 2] {
        rig.scm.comment(&now(), 1, "Again").await.unwrap();
        let quota = rig.quota().await;
        assert_eq!((quota.limit, quota.remaining), (Some(10), Some(expected)));
        rig.bitbucket.send(&now(), get("")).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_reset_is_seconds_from_now() {
    let rig = nearly_spent(QuotaHeaders::Countdown, 10).await;
    sleep(10 * MINUTE).await;
    let error = rig.scm.summary(&now(), 1).await.unwrap_err();
    let limit = error.rate_limit().unwrap();
    assert_eq!(limit.reset_at, START + 60 * MINUTE);
    sleep(limit.retry_after + Duration::from_secs(2)).await;
    rig.scm.summary(&now(), 1).await.unwrap();
    assert_eq!(rig.bitbucket.totals().refusals, 1);
}

#[tokio::test(start_paused = true)]
async fn a_bare_429_backs_off_from_a_minute_and_pauses_only_its_group() {
    let (rig, mut waits) = (nearly_spent(QuotaHeaders::None, 10).await, Vec::new());
    rig.answer("/hooks", serde_json::json!({ "values": [] }));
    while let Err(error) = rig.scm.summary(&now(), 1).await {
        let limit = error.rate_limit().unwrap();
        assert!(limit.kind == LimitKind::Primary && limit.request_id.is_some(), "{limit:?}");
        assert_eq!(rig.scm.summary(&now(), 2).await.unwrap_err().kind(), ErrorKind::RateLimited);
        assert_eq!(rig.relay(get("/hooks")).await.status, 200);
        waits.push(limit.reset_at.since(rig.bitbucket.clock().now()).as_secs() / 60);
        sleep(limit.retry_after + Duration::from_millis(1)).await;
    }
    assert_eq!((waits.as_slice(), rig.bitbucket.totals().refusals), ([1, 2, 4, 8, 16, 32].as_slice(), 6));
}
