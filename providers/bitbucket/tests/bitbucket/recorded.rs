//! Replies that Bitbucket really gave, or that its documentation describes.

use forgegate_core::provider::Verdict;
use forgegate_core::{CheckStatus, ErrorKind, LimitKind, PullState, ReviewDecision};
use forgegate_testkit::Answer;
use forgegate_testkit::recorded::{Exchange, load};
use serde_json::{Value, json};

use crate::rig::{Rig, dialect, now};

fn recordings() -> Vec<Exchange> {
    load("bitbucket", dialect().base_url())
}

#[test]
#[ignore = "needs the recordings in ../shared"]
fn recorded_replies_are_classified_as_labelled() {
    for Exchange { name, request, reply, now, expect, .. } in recordings() {
        let found = dialect().interpret(&dialect().classify(&request).unwrap(), &reply, now);
        let class = match &found.verdict {
            Verdict::Fine => "ok",
            Verdict::Limited(limit) if limit.kind == LimitKind::Primary => "primary",
            Verdict::Other if reply.status == 404 => "not_found",
            other => other.as_str(),
        };
        assert_eq!(class, expect.class, "{name}");

        let reading = found.readings.first();
        let figures = reading.map(|it| (it.limit, it.remaining, it.reset_at.map(|time| time.timestamp())));
        // The labels give no count for "near the limit", which means at most a fifth.
        let at_most = reply.header("x-ratelimit-nearlimit").and(expect.limit).map(|limit| limit / 5);
        assert_eq!(
            figures.unwrap_or_default(),
            (expect.limit, expect.remaining.or(at_most), expect.reset_epoch),
            "{name}"
        );
        assert!(expect.resource.is_none_or(|resource| resource == reading.unwrap().resource), "{name}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs the recordings in ../shared"]
async fn recorded_replies_are_parsed() {
    let (rig, recordings) = (Rig::with_pulls(0), recordings());
    let recorded = |name| recordings.iter().find(|it| it.name == name).unwrap().reply.clone();
    let routes = [
        ("/pullrequests/1", "pr_get"),
        ("/pullrequests/0", "pr_not_found_plain_text"),
        ("/pullrequests", "pr_list_open"),
        ("/comments", "pr_comments"),
        ("/merge", "merge_already_closed"),
        ("/statuses", "commit_statuses"),
    ];
    let last_page = || Answer::json(200, &json!({ "values": [] }));
    rig.bitbucket.replace(1, move |call| call.query("page").map(|_| last_page()));
    for (end, name) in routes {
        let reply = recorded(name);
        let answer = move || Answer::new(reply.status.as_u16(), reply.body.clone());
        rig.bitbucket.replace(usize::MAX, move |call| call.url.path().ends_with(end).then(&answer));
    }
    let comment = &recorded("pr_comments").json::<Value>().unwrap()["values"][0];
    rig.answer("/activity", json!({ "values": [{ "comment": comment }] }));

    let (scm, context) = (&rig.scm, now());
    let pull = scm.summary(&context, 1).await.unwrap().value;
    assert_eq!((pull.state, pull.head_sha.as_str(), pull.is_from_fork), (PullState::Open, "8bbb22dda4e7", false));
    assert_eq!((pull.author.as_deref(), pull.updated_at), (Some("user14"), "2022-03-21T05:52:54.228673Z".parse().ok()));
    assert_eq!(scm.review_decision(&context, 1).await.unwrap().value, ReviewDecision::ReviewRequired);
    let open = scm.open_pulls(&context).await.unwrap().value.map(|pull| (pull.number, pull.is_from_fork));
    assert_eq!(open.items, [(4982, true)]);
    let checks = scm.default_branch(&context).await.unwrap().value.checks.map(|check| (check.name, check.status));
    assert_eq!(checks.items, [("drone".to_owned(), CheckStatus::Passed)]);
    // The one recorded comment is not on the code.
    assert_eq!(scm.pending_comments(&context, 1).await.unwrap().value.items, []);
    assert_eq!(scm.activity(&context, 1).await.unwrap().value[0].body.as_deref(), Some("Lovely comment"));
    assert_eq!(scm.summary(&context, 0).await.unwrap_err().kind(), ErrorKind::NotFound);
    let error = scm.merge(&context, 1, &Default::default()).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Conflict && error.to_string().contains("already closed"), "{error:?}");
}
