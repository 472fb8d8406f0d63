//! Other clients' requests, as the gateway relays them.

use std::time::Duration;

use forgegate_testkit::bitbucket::{QuotaHeaders, REPO};
use serde_json::{Value, json};

use crate::rig::{GATEWAY, Rig, get, request};

fn ours(path: &str) -> String {
    format!("{GATEWAY}/2.0/repositories/{REPO}{path}")
}

#[tokio::test(start_paused = true)]
async fn a_write_outdates_what_it_changes() {
    let rig = Rig::with_pulls(2);
    let [first, second] = [0, 1].map(|index| format!("/commit/{:.12}/statuses", rig.heads[index]));
    let reads = [
        "",
        "/pullrequests",
        "/pullrequests/1/comments",
        "/pullrequests/1/statuses",
        &first,
        "/pullrequests/2",
        &second,
    ];
    let status = format!("/commit/{}/statuses/build", rig.heads[0]);
    let writes = [
        (
            "/pullrequests/1/comments",
            json!({ "content": { "raw": "Hi" } }),
            [true, false, false, false, true, true, true],
        ),
        (&status, json!({ "key": "ci", "state": "FAILED" }), [true, false, true, false, false, true, true]),
        ("/pullrequests/1/merge", json!({}), [false; 7]),
    ];
    rig.cached(&reads).await;
    for (path, body, expected) in writes {
        assert!(rig.relay(request(path, body)).await.status.is_success());
        assert_eq!(rig.cached(&reads).await, expected, "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_by_uuid_outdates_reads_by_name() {
    let rig = Rig::with_pulls(1);
    rig.cached(&["/pullrequests/1"]).await;
    let mut write = request("", json!({}));
    write.url.set_path("/2.0/repositories/%7B%7D/%7B4834ac2c%7D/pullrequests/1/approve");
    rig.relay(write).await;
    assert_eq!(rig.cached(&["/pullrequests/1"]).await, [false]);
}

#[tokio::test(start_paused = true)]
async fn next_in_the_body_leads_back_through_the_gateway() {
    let (rig, mut next, mut seen) = (Rig::with_pulls(25), json!(ours("/pullrequests")), 0);
    while let Some(link) = next.as_str() {
        let page: Value = rig.relay(get(link.strip_prefix(&ours("")).unwrap())).await.json().unwrap();
        assert!(page["values"][0]["links"]["self"]["href"].as_str().unwrap().starts_with(GATEWAY));
        seen += page["values"].as_array().unwrap().len();
        next = page["next"].clone();
    }
    assert_eq!((seen, rig.bitbucket.totals().calls), (25, 3));
}

#[tokio::test(start_paused = true)]
async fn a_link_in_a_comment_stays_as_it_was_written() {
    let (rig, content) = (Rig::with_pulls(1), json!({ "raw": "https://api.bitbucket.test/2.0/user" }));
    let posted: Value =
        rig.relay(request("/pullrequests/1/comments", json!({ "content": content }))).await.json().unwrap();
    assert_eq!(posted["content"]["raw"], content["raw"]);
}

#[tokio::test(start_paused = true)]
async fn a_merge_task_is_polled_through_the_gateway_and_never_cached() {
    let rig = Rig::with_pulls(1);
    rig.bitbucket.state().set_merge_time(Duration::from_secs(1));
    let accepted = rig.relay(request("/pullrequests/1/merge", json!({}))).await;
    let task = accepted.header("location").unwrap().strip_prefix(&ours("")).unwrap();
    for expected in ["PENDING", "SUCCESS"] {
        assert_eq!(rig.relay(get(task)).await.json::<Value>().unwrap()["task_status"], expected);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_cached_answer_has_current_figures_only_where_bitbucket_gave_some() {
    for (headers, expected) in [(QuotaHeaders::None, None), (QuotaHeaders::Countdown, Some("998"))] {
        let rig = Rig::with_pulls(2);
        rig.bitbucket.state().set_quota_headers(headers);
        rig.cached(&["/pullrequests/1", "/pullrequests/2"]).await;
        assert_eq!(rig.relay(get("/pullrequests/1")).await.header("x-ratelimit-remaining"), expected);
    }
}
