//! Replies that Jira really gave, or that its documentation describes.

use forgegate_core::provider::Verdict;
use forgegate_core::{ErrorKind, IssueFilter, IssueState, LimitKind, NewIssue};
use forgegate_testkit::Answer;
use forgegate_testkit::recorded::{Exchange, load};

use crate::rig::{Rig, dialect, now};

fn recordings() -> Vec<Exchange> {
    load("jira", dialect().base_url())
}

#[test]
#[ignore = "needs the recordings in ../shared"]
fn recorded_replies_are_classified_as_labelled() {
    for Exchange { name, request, reply, now, expect, .. } in recordings() {
        let found = dialect().interpret(&dialect().classify(&request).unwrap(), &reply, now);
        let (class, wait) = match &found.verdict {
            Verdict::Fine => ("ok", None),
            Verdict::Limited(limit) if limit.kind == LimitKind::Primary => ("primary", limit.retry_after),
            Verdict::Limited(limit) => ("secondary", limit.retry_after),
            Verdict::Other if reply.status == 404 => ("not_found", None),
            other => (other.as_str(), None),
        };
        assert_eq!((class, wait.map(|wait| wait.as_secs())), (expect.class.as_str(), expect.retry_after_s), "{name}");

        let reading = found.readings.first();
        let figures = reading.map(|it| (it.limit, it.remaining, it.reset_at.map(|time| time.timestamp())));
        assert_eq!(figures.unwrap_or_default(), (expect.limit, expect.remaining, expect.reset_epoch), "{name}");
        // The labels name Jira's reason, and a reading names the budget that it is about.
        if let Some(reason) = expect.resource {
            let budget = if reason == "jira-burst-based" { "burst:GET /" } else { "points" };
            assert!(reading.unwrap().resource.starts_with(budget), "{name}: {reading:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs the recordings in ../shared"]
async fn recorded_replies_are_parsed() {
    let (rig, recordings) = (Rig::with_issues(0), recordings());
    let routes = [
        ("/TEST-7", "issue_get"),
        ("/ENG-9999", "issue_not_found"),
        ("/jql", "search_jql_first_page"),
        ("/issue", "issue_created"),
    ];
    for (end, name) in routes {
        let reply = recordings.iter().find(|it| it.name == name).unwrap().reply.clone();
        let answer = move || Answer::new(reply.status.as_u16(), reply.body.clone());
        rig.jira.replace(1, move |call| call.url.path().ends_with(end).then(&answer));
    }
    let tracker = rig.tracker();
    let issue = tracker.issue(&now(), "TEST-7").await.unwrap().value;
    assert_eq!(issue.title, "Zap1: Cookie Without Secure Flag");
    assert!(issue.body.contains("*Severity:* Low") && issue.state == IssueState::Open, "{issue:?}");

    let page = tracker.issues(&now(), &IssueFilter::default()).await.unwrap().value;
    let states: Vec<_> = page.items.iter().map(|issue| issue.state).collect();
    assert_eq!(states, [IssueState::InProgress, IssueState::Open, IssueState::Open, IssueState::InProgress]);
    assert_eq!(page.items[0].updated_at, "2026-08-06T16:30:39.831Z".parse().ok());
    assert!(page.next.is_some());

    let error = tracker.issue(&now(), "ENG-9999").await.unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains("does not exist"), "{error:?}");
    let created = tracker.create_issue(&now(), &NewIssue::builder().title("New").build()).await.unwrap();
    assert_eq!(created.id, "NTEST-3185");
}
