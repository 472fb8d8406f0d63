//! Verifying deliveries, and what they mean.

use forgegate_core::provider::{Delivery, Subject, Token, Webhook};
use forgegate_core::transport::HeaderMap;
use forgegate_core::{ErrorKind, Event, EventKind, Result, ReviewDecision, Trust};
use forgegate_testkit::conformance::PullSeed;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::rig::{Rig, START, dialect, now};

const HEAD: &str = "0123456789abcdef0123456789abcdef01234567";

fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

fn parse(event: &str, body: impl ToString) -> Result<Delivery> {
    let headers = headers(&[("x-event-key", event), ("x-request-uuid", "u-1")]);
    dialect().parse_webhook(Webhook::new(&headers, body.to_string().as_bytes()))
}

fn with(member: &str, value: Value) -> Value {
    json!({ "repository": { "full_name": "acme/app" }, "actor": { "nickname": "someone" }, member: value })
}

/// A payload about pull request 1, whose head is `head` in the repository `source`.
fn on_pull(state: &str, source: &str, head: &str) -> Value {
    let end = |name: &str| json!({ "branch": { "name": "main" }, "commit": { "hash": head.get(..12) }, "repository": { "full_name": name } });
    let author = json!({ "nickname": "dave", "uuid": "{dave}" });
    let pull = json!({ "id": 1, "title": "Fix", "state": state, "author": author, "source": end(source), "destination": end("acme/app") });
    with("pullrequest", pull)
}

fn on_status(state: &str, commit: &str) -> Value {
    with("commit_status", json!({ "key": "ci", "state": state, "refname": "main", "commit": { "hash": commit } }))
}

#[test]
fn only_a_signature_of_the_raw_bytes_under_the_secret_passes() {
    let body = br#"{"a": 1}"#;
    let digest = Hmac::<sha2::Sha256>::new_from_slice(b"s3cret").unwrap().chain_update(body).finalize().into_bytes();
    let verify = |header, body: &[u8], secret| {
        let headers = headers(&[(header, &format!("sha256={}", hex::encode(digest)))]);
        dialect().verify_webhook(Webhook::new(&headers, body), &Token::new(secret), START).err().map(|it| it.kind())
    };
    assert_eq!(verify("x-hub-signature", body, "s3cret"), None);
    let wrong = [
        verify("x-hub-signature", br#"{"a":1}"#, "s3cret"),
        verify("x-hub-signature", body, "other"),
        verify("x-other", body, "s3cret"),
    ];
    assert_eq!(wrong, [Some(ErrorKind::Unauthorized); 3]);
}

#[test]
fn each_event_of_a_pull_has_its_kind_and_names_only_that_pull() {
    let cases = [
        ("created", "OPEN", Some(EventKind::PrOpened)),
        ("updated", "OPEN", Some(EventKind::PrUpdated)),
        ("fulfilled", "MERGED", Some(EventKind::PrMerged)),
        ("rejected", "DECLINED", Some(EventKind::PrClosed)),
        ("fulfilled", "OPEN", None),
        ("unapproved", "OPEN", None),
        ("comment_resolved", "OPEN", None),
    ];
    let repo = Subject::named("acme/app");
    for (action, state, kind) in cases {
        let delivery = parse(&format!("pullrequest:{action}"), on_pull(state, "acme/app", HEAD)).unwrap();
        assert_eq!(delivery.events.first().map(|event| event.kind), kind, "{action} {state}");
        assert_eq!((delivery.id.as_deref(), delivery.repository.as_deref()), (Some("u-1"), Some("acme/app")));
        assert_eq!((delivery.tags, &delivery.heads[0].commit), (vec![repo.item(1)], &repo.commit(HEAD)));
    }
}

#[test]
fn a_fork_is_told_and_no_author_is_trusted() {
    for (source, is_from_fork) in [("acme/app", false), ("dave/app", true)] {
        let event = parse("pullrequest:created", on_pull("OPEN", source, HEAD)).unwrap().events.remove(0);
        assert_eq!((event.is_from_fork, event.trust), (Some(is_from_fork), Trust::Unknown));
        assert_eq!((event.author.as_deref(), event.author_id.as_deref()), (Some("dave"), Some("{dave}")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_review_or_a_comment_is_its_writers_and_is_the_event_that_a_poll_finds() {
    let bob = json!({ "nickname": "bob", "uuid": "{bob}" });
    let reviews = [
        ("approved", "approval", ReviewDecision::Approved),
        ("changes_request_created", "changes_request", ReviewDecision::ChangesRequested),
    ];
    for (action, member, decision) in reviews {
        let told = |action: &str, member: &str, value: Value| {
            let mut payload = on_pull("OPEN", "acme/app", HEAD);
            payload[member] = value;
            parse(&format!("pullrequest:{action}"), payload).unwrap().events.remove(0)
        };
        let review = told(action, member, json!({ "user": bob, "date": "2026-01-05T09:00:00.123456+00:00" }));
        let comment = told("comment_created", "comment", json!({ "id": 1, "user": bob, "content": { "raw": "Hi" } }));
        assert_eq!((review.decision, comment.body.as_deref()), (Some(decision), Some("Hi")));
        assert_eq!([review.author_id.as_deref(), comment.author_id.as_deref()], [Some("{bob}"); 2]);

        let rig = Rig::with_pulls(0);
        rig.bitbucket.state().add_pull(&PullSeed::builder("fix").review(decision).build());
        rig.scm.comment(&now(), 1, "Hi").await.unwrap();
        let polled: Vec<_> = rig.scm.activity(&now(), 1).await.unwrap().value.iter().map(Event::identity).collect();
        assert_eq!(polled, [review.identity(), comment.identity()]);
    }
}

#[test]
fn a_failed_status_is_looked_up_whatever_branch_it_names() {
    let delivery = parse("repo:commit_status_updated", on_status("FAILED", HEAD)).unwrap();
    let failed = delivery.failed_commit.unwrap();
    assert_eq!((failed.sha.as_str(), failed.check.name.as_str(), delivery.events), (HEAD, "ci", vec![]));
    for state in ["STOPPED", "SUCCESSFUL", "INPROGRESS"] {
        assert_eq!(parse("repo:commit_status_created", on_status(state, HEAD)).unwrap().failed_commit, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_status_reaches_its_commits_pull_and_leaves_other_checks_cached() {
    let rig = Rig::with_pulls(2);
    let [first, second] = [0, 1].map(|index| format!("/commit/{:.12}/statuses", rig.heads[index]));
    let reads = ["/pullrequests/1/statuses", &first, "/pullrequests/2", &second];
    rig.cached(&reads).await;
    rig.engine.announce(&parse("repo:commit_status_created", on_status("FAILED", &rig.heads[0])).unwrap());
    assert_eq!(rig.cached(&reads).await, [false, false, true, true]);
}

#[test]
fn a_push_outdates_lists_and_a_rename_both_names() {
    let (repo, old) = (Subject::named("acme/app"), Subject::named("acme/old"));
    assert_eq!(parse("repo:push", with("push", json!({ "changes": [] }))).unwrap().tags, [repo.listing()]);
    let rename = with("changes", json!({ "full_name": { "old": "acme/old", "new": "acme/app" } }));
    assert_eq!(parse("repo:updated", rename).unwrap().tags, [repo.whole(), old.whole()]);
}

#[test]
fn an_unknown_event_is_ignored_and_a_damaged_one_is_malformed() {
    for event in ["diagnostics:ping", "pullrequest:something_new", "nonsense"] {
        assert_eq!(parse(event, "{}").unwrap(), Delivery::default());
    }
    for (event, body) in
        [("", "{}"), ("repo:push", "<html>"), ("pullrequest:created", r#"{"repository":{"full_name":"a/b"}}"#)]
    {
        assert_eq!(parse(event, body).unwrap_err().kind(), ErrorKind::InvalidInput, "{event}");
    }
    let mut random = fastrand::Rng::with_seed(3);
    let samples = [
        ("pullrequest:created", on_pull("OPEN", "a/b", HEAD)),
        ("repo:commit_status_created", on_status("FAILED", HEAD)),
    ];
    for (event, payload) in samples.iter().cycle().take(2000) {
        let mut body = payload.to_string();
        let (at, piece) = (random.usize(..body.len()), random.choice(["", "9999", "-", "é", "null", "\""]).unwrap());
        body.replace_range(at..(at + random.usize(..6)).min(body.len()), piece);
        assert!(parse(event, &body).err().is_none_or(|error| error.kind() == ErrorKind::InvalidInput), "{body}");
    }
}
