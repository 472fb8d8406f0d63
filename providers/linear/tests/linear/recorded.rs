//! Replies that Linear really gave, or that its documentation describes.

use forgegate_core::provider::Verdict;
use forgegate_core::{ErrorKind, IssueFilter, IssueState, IssueUpdate, LimitKind, NewIssue};
use forgegate_testkit::recorded::{Exchange, load};
use serde_json::{Value, json};

use crate::rig::{Rig, dialect, graphql, now};

fn recorded(name: &str) -> (u16, Value) {
    let reply = load("linear", dialect().base_url()).into_iter().find(|it| it.name == name).unwrap().reply;
    (reply.status.as_u16(), reply.json().unwrap())
}

#[test]
#[ignore = "needs the recordings in ../shared"]
fn recorded_replies_are_classified_as_labelled() {
    let plan = dialect().classify(&graphql("{ searchIssues { totalCount } }")).unwrap();
    for Exchange { name, reply, now, expect, .. } in load("linear", dialect().base_url()) {
        let found = dialect().interpret(&plan, &reply, now);
        match (&found.verdict, expect.class.as_str()) {
            (Verdict::Limited(limit), "secondary") if limit.kind == LimitKind::Secondary => {
                let ends = limit.retry_after.map(|wait| (now + wait).timestamp());
                assert_eq!((&limit.scope, ends), (&expect.resource, expect.reset_epoch), "{name}");
                continue;
            }
            (Verdict::Limited(limit), "primary") if limit.kind == LimitKind::Primary => {
                assert_eq!(
                    (&limit.scope, limit.retry_after.map(|wait| wait.as_millis())),
                    (&expect.resource, Some(1440))
                );
            }
            (Verdict::TooHeavy, "other") => assert_eq!(name, "query_too_complex"),
            (Verdict::Fine, "ok") | (Verdict::Other, "other" | "not_found" | "unauthorized") => {}
            (verdict, class) => panic!("{name} is labelled {class}, and read as {verdict:?}"),
        }
        let reading = found.readings.iter().find(|reading| Some(&reading.resource) == expect.resource.as_ref());
        let figures = reading.map(|it| (it.limit, it.remaining, it.reset_at.map(|time| time.timestamp())));
        assert_eq!(figures.unwrap_or_default(), (expect.limit, expect.remaining, expect.reset_epoch), "{name}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs the recordings in ../shared"]
async fn recorded_errors_have_their_kinds() {
    let kinds = [
        ("issue_not_found", ErrorKind::NotFound),
        ("unauthenticated", ErrorKind::Unauthorized),
        ("query_too_complex", ErrorKind::TooLarge),
        ("ratelimited_400", ErrorKind::RateLimited),
        ("endpoint_limited_400", ErrorKind::RateLimited),
    ];
    for (name, kind) in kinds {
        let (rig, (status, body)) = (Rig::with_issues(1), recorded(name));
        rig.answer("commentCreate", status, body);
        assert_eq!(rig.tracker().comment(&now(), "1", "Hello").await.unwrap_err().kind(), kind, "{name}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs the recordings in ../shared"]
async fn recorded_data_is_parsed() {
    let rig = Rig::with_issues(1);
    rig.answer("query Issues", 200, recorded("issues_page").1);
    let page = rig.tracker().issues(&now(), &IssueFilter::default()).await.unwrap().value;
    let issues: Vec<_> = page.items.iter().map(|issue| (issue.id.as_str(), issue.state)).collect();
    assert_eq!(issues, [("FIX-1", IssueState::Open), ("FIX-4", IssueState::Open)]);
    assert!(page.next.is_some());

    let team = json!({ "id": "1", "key": "ENG", "states": recorded("workflow_states").1["data"]["workflowStates"] });
    rig.answer("query Teams", 200, json!({ "data": { "teams": { "nodes": [team] } } }));
    rig.tracker()
        .update_issue(&now(), "1", &IssueUpdate::builder().state(IssueState::Cancelled).build())
        .await
        .unwrap();
    assert_eq!(rig.inputs()[0]["stateId"], "00000000-0000-4000-8000-000000000007");

    let (status, body) = recorded("duplicate_client_id");
    rig.answer("issueCreate", status, body);
    rig.answer("query Issues", 200, recorded("issues_page").1);
    assert_eq!(rig.tracker().create_issue(&now(), &NewIssue::builder().title("T").build()).await.unwrap().id, "FIX-1");
}
