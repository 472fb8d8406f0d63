//! Merging callers' GraphQL queries, within GitLab's caps.

use forgegate_core::transport::Request;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::rig::{Rig, graphql};

fn title_of(iid: usize) -> Request {
    graphql(&format!(r#"{{ project(fullPath: "acme/tools/app") {{ issue(iid: "{iid}") {{ title }} }} }}"#))
}

/// Sends `requests` at once, and checks that each gets what it would alone. Gives the number of upstream requests.
async fn together(rig: &Rig, requests: Vec<Request>) -> usize {
    let (lone, mut expected) = (Rig::with_items(100), Vec::new());
    for request in &requests {
        let reply = lone.relay(request.try_clone().unwrap()).await.unwrap();
        expected.push((reply.status, reply.json::<Value>().unwrap()));
    }
    let replies = join_all(requests.into_iter().map(|request| rig.relay(request))).await;
    let answers = replies.into_iter().map(Result::unwrap).map(|reply| (reply.status, reply.json::<Value>().unwrap()));
    assert_eq!(answers.collect::<Vec<_>>(), expected);
    rig.statuses().len()
}

#[tokio::test(start_paused = true)]
async fn twenty_queries_share_a_request_and_a_missing_issue_is_only_null() {
    let rig = Rig::with_items(100);
    let sent = together(&rig, (90..110).map(title_of).collect()).await;
    assert!(sent <= 2, "{sent} requests");
    assert_eq!(rig.quota().await.remaining, Some(2000 - sent as u64));
    let missing: Value = rig.relay(title_of(109)).await.unwrap().json().unwrap();
    assert_eq!(missing, json!({ "data": { "project": { "issue": null } } }));
    assert_eq!(rig.statuses().len(), sent, "each member is cached alone");
}

#[tokio::test(start_paused = true)]
async fn a_batch_stays_under_the_caps_on_complexity_and_text() {
    let wordy = |iid| {
        let alias = "x".repeat(900);
        graphql(&format!(r#"{{ project(fullPath: "acme/tools/app") {{ {alias}: issue(iid: "{iid}") {{ title }} }} }}"#))
    };
    let light_and_wordy: [Vec<Request>; 2] = [(1..=100).map(title_of).collect(), (1..=30).map(wordy).collect()];
    for requests in light_and_wordy {
        let (rig, count) = (Rig::with_items(100), requests.len());
        let sent = together(&rig, requests).await;
        let roots =
            |call: &forgegate_testkit::Received| call.json()["query"].as_str().unwrap().matches("fullPath").count();
        assert_eq!(rig.gitlab.received().iter().map(roots).sum::<usize>(), count, "a refused batch was sent again");
        assert!((2..=5).contains(&sent), "{sent} requests");
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_too_complex_fails_alone() {
    let fields: String = (0..300).map(|n| format!(" f{n}: fullPath")).collect();
    let heavy = graphql(&format!(r#"{{ project(fullPath: "acme/tools/app") {{{fields} }} }}"#));
    let sent = together(&Rig::with_items(100), vec![title_of(1), title_of(2), heavy, title_of(3), title_of(4)]).await;
    assert!(sent <= 3, "{sent} requests");
}

#[tokio::test(start_paused = true)]
async fn mutations_and_questions_about_the_request_itself_go_alone() {
    let rig = Rig::with_items(100);
    let alone = ["mutation { a { id } }", "mutation { b { id } }", "{ queryComplexity { score } }"];
    together(&rig, (1..=3).map(title_of).chain(alone.map(graphql)).collect()).await;
    let queries: Vec<Value> = rig.gitlab.received().iter().map(|call| call.json()["query"].take()).collect();
    assert!(alone.iter().all(|query| queries.contains(&json!(query))), "{queries:?}");
}
