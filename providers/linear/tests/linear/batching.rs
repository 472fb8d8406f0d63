//! Merging callers' queries, though one missing issue nulls a whole reply.

use forgegate_core::transport::Request;
use forgegate_core::{Context, ErrorKind, IssueFilter};
use forgegate_graphql::Operation;
use forgegate_testkit::Answer;
use futures_util::future::join_all;
use serde_json::{Map, Value, json};

use crate::rig::{Rig, graphql, title_of};

/// Sends `requests` at once, and gives each one's status and body.
async fn together(rig: &Rig, requests: impl IntoIterator<Item = Request>) -> Vec<(u16, Value)> {
    let replies = join_all(requests.into_iter().map(|request| rig.relay(request))).await;
    replies.into_iter().map(Result::unwrap).map(|reply| (reply.status.as_u16(), reply.json().unwrap())).collect()
}

#[tokio::test(start_paused = true)]
async fn the_librarys_reads_share_a_request_that_a_missing_issue_does_not_spoil() {
    let (rig, context) = (Rig::with_issues(19), Context::default());
    let (tracker, ids) = (rig.tracker(), Vec::from_iter((1..=20).map(|number| format!("ENG-{number}"))));
    let mut found = join_all(ids.iter().map(|id| tracker.issue(&context, id))).await;
    assert_eq!(found.pop().unwrap().unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(Vec::from_iter(found.into_iter().map(|issue| issue.unwrap().value.id)), ids[..19]);
    assert!(matches!(rig.statuses()[..], [200] | [200, 200]), "{:?}", rig.statuses());
}

#[tokio::test(start_paused = true)]
async fn a_clients_missing_issue_or_heavy_query_fails_alone() {
    let requests = || {
        let heavy = graphql("{ issues(first: 250) { nodes { labels(first: 250) { nodes { id } } } } }");
        (1..=20).map(|number| title_of(&format!("ENG-{}", if number == 7 { 99 } else { number }))).chain([heavy])
    };
    let (rig, lone, mut alone) = (Rig::with_issues(20), Rig::with_issues(20), Vec::new());
    for request in requests() {
        alone.extend(together(&lone, [request]).await);
    }
    assert_eq!(alone.iter().filter(|(status, _)| *status == 400).count(), 2);
    assert_eq!(together(&rig, requests()).await, alone);
    assert!(rig.statuses().len() <= 5, "{:?}", rig.statuses());
}

#[tokio::test(start_paused = true)]
async fn a_fault_of_one_member_reaches_no_other() {
    for (status, kind) in [(200, "internal error"), (500, "internal error"), (403, "forbidden")] {
        let rig = Rig::with_issues(5);
        rig.linear.replace(usize::MAX, move |call| {
            let operation = Operation::from_json(&call.body).unwrap();
            let root = operation.fields().iter().find(|root| root.argument("id") == Some(&json!("ENG-3")))?;
            let error = json!({ "message": "No", "path": [root.response_key()], "extensions": { "type": kind } });
            Some(Answer::json(status, &json!({ "errors": [error], "data": null })))
        });
        let mut answers = together(&rig, (1..=5).map(|number| title_of(&format!("ENG-{number}")))).await;
        assert_eq!(answers.remove(2).1["errors"][0]["path"], json!(["issue"]));
        let expected = [1, 2, 4, 5].map(|n| (200, json!({ "data": { "issue": { "title": format!("Issue {n}") } } })));
        assert_eq!(answers, expected, "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_stays_under_the_cap_on_complexity() {
    let (rig, context) = (Rig::with_issues(1), Context::default());
    let (tracker, filters) =
        (rig.tracker(), Vec::from_iter((20..40).map(|size| IssueFilter::builder().per_page(size).build())));
    let pages = join_all(filters.iter().map(|filter| tracker.issues(&context, filter))).await;
    assert!(pages.iter().all(Result::is_ok));
    let statuses = rig.statuses();
    assert!(statuses.len() < 15 && statuses.iter().all(|status| *status == 200), "{statuses:?}");
}

#[tokio::test(start_paused = true)]
async fn searches_and_mutations_are_never_merged() {
    let rig = Rig::with_issues(3);
    let search = |n| graphql(&format!(r#"{{ searchIssues(term: "{n}") {{ nodes {{ id }} }} }}"#));
    let update = |n| graphql(&format!(r#"mutation {{ issueUpdate(id: "ENG-{n}", input: {{}}) {{ success }} }}"#));
    let answers = together(&rig, (1..=3).map(search).chain((1..=3).map(update))).await;
    assert!(answers.iter().all(|(_, body)| body["data"].as_object().map(Map::len) == Some(1)));
    assert_eq!(rig.statuses(), [200; 6]);
}
