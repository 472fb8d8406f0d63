//! Other clients' requests, as the gateway relays them.

use forgegate_core::transport::{Method, Request};
use serde_json::{Value, json};

use crate::rig::{GATEWAY, Rig, get, request};

fn search() -> Request {
    request(Method::POST, "/search/jql", json!({ "jql": "project = ENG", "fields": ["summary"] }))
}

/// Which reads are still cached after `write`: issue 1 by key, by id and its comments, issue 2, a search, the project.
async fn survivors(write: Request) -> [bool; 6] {
    let rig = Rig::with_issues(2);
    let reads = || {
        let [key, id, comments, other, project] =
            ["/issue/eng-1", "/issue/10001", "/issue/ENG-1/comment", "/issue/ENG-2", "/project/ENG"].map(get);
        [key, id, comments, other, search(), project]
    };
    for read in reads() {
        assert_eq!(rig.relay(read).await.status, 200);
    }
    rig.relay(write).await;
    let mut cached = Vec::new();
    for read in reads() {
        cached.push(rig.is_cached(read).await);
    }
    cached.try_into().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_write_by_key_or_by_id_outdates_that_issue_and_searches() {
    for path in ["/issue/ENG-1", "/issue/10001"] {
        let edit = request(Method::PUT, path, json!({ "fields": { "summary": "Edited" } }));
        assert_eq!(survivors(edit).await, [false, false, false, true, false, true], "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_create_outdates_only_searches() {
    let fields = json!({ "project": { "key": "ENG" }, "issuetype": { "name": "Story" }, "summary": "New" });
    let create = request(Method::POST, "/issue", json!({ "fields": fields }));
    assert_eq!(survivors(create).await, [true, true, true, true, false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_may_show_on_other_issues_outdates_everything() {
    let adoption = request(Method::PUT, "/issue/ENG-1", json!({ "fields": { "parent": { "key": "ENG-2" } } }));
    for write in
        [adoption, request(Method::POST, "/issueLink", json!({})), request(Method::DELETE, "/issue/ENG-1", Value::Null)]
    {
        assert_eq!(survivors(write).await, [false; 6]);
    }
}

#[tokio::test(start_paused = true)]
async fn reads_sent_as_post_are_cached_by_their_body_and_outdate_nothing() {
    let bulk = |key: &str| request(Method::POST, "/issue/bulkfetch", json!({ "issueIdsOrKeys": [key] }));
    assert_eq!(survivors(bulk("ENG-1")).await, [true; 6]);
    let rig = Rig::with_issues(2);
    for key in ["ENG-1", "ENG-2", "ENG-1", "ENG-2"] {
        assert_eq!(rig.relay(bulk(key)).await.json::<Value>().unwrap()["issues"][0]["key"], key);
    }
    assert_eq!(rig.jira.totals().calls, 2);
}

#[tokio::test(start_paused = true)]
async fn a_search_that_the_index_answered_too_early_is_not_kept_for_long() {
    let rig = Rig::with_issues(1);
    let title = async || rig.relay(search()).await.json::<Value>().unwrap()["issues"][0]["fields"]["summary"].clone();
    title().await;
    rig.relay(request(Method::PUT, "/issue/ENG-1", json!({ "fields": { "summary": "Edited" } }))).await;
    assert_eq!(title().await, "Issue 1");
    for _ in 0..2 {
        tokio::time::sleep(std::time::Duration::from_secs(6)).await;
        assert_eq!(title().await, "Edited");
    }
    assert_eq!(rig.bodies("/search/jql").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn links_lead_back_through_the_gateway_and_users_text_does_not() {
    let rig = Rig::with_issues(0);
    let link = "https://jira.test/rest/api/3/project/search?startAt=50";
    let text = json!({ "name": link, "properties": { "mine": { "self": link } } });
    rig.answer("/project/search", json!({ "nextPage": link, "values": [{ "self": link }, text] }));
    let page: Value = rig.relay(get("/project/search")).await.json().unwrap();
    let ours = format!("{GATEWAY}/rest/api/3/project/search?startAt=50");
    assert_eq!(page, json!({ "nextPage": ours, "values": [{ "self": ours }, text] }));
}

#[tokio::test(start_paused = true)]
async fn a_cached_answer_carries_the_current_figures() {
    let rig = Rig::with_issues(2);
    rig.jira.state().set_points_left(rig.jira.clock().now(), 12_000);
    rig.relay(get("/issue/ENG-1")).await;
    rig.relay(get("/issue/ENG-2")).await;
    let cached = rig.relay(get("/issue/ENG-1")).await;
    assert_eq!((rig.jira.totals().calls, cached.header("x-ratelimit-remaining")), (2, Some("348")));
    assert!(cached.header("ratelimit").unwrap().contains(r#""global-app-quota";r=11996;"#), "{:?}", cached.headers);
}
