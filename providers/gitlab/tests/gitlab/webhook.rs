//! Deliveries, and the polls that stand in for them.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use forgegate_core::provider::{Delivery, Token, Webhook};
use forgegate_core::transport::HeaderMap;
use forgegate_core::{CheckStatus, ErrorKind, Event, EventKind, Result, ReviewDecision, Trust};
use forgegate_testkit::conformance::{CheckSeed, PullSeed};
use forgegate_testkit::gitlab::{PROJECT, PROJECT_ID};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::proxy::{HEAD_OF_1, outdated_by};
use crate::rig::{Rig, START, dialect, now};

fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

fn parse(body: &Value) -> Result<Delivery> {
    let headers = headers(&[("idempotency-key", "D1"), ("x-gitlab-event-uuid", "chain")]);
    dialect().parse_webhook(Webhook::new(&headers, body.to_string().as_bytes()))
}

fn events(body: &Value) -> Vec<Event> {
    parse(body).unwrap().events
}

fn with(mut object: Value, members: Value) -> Value {
    object.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    object
}

/// Something that bob did.
fn payload(kind: &str, members: Value) -> Value {
    let project = json!({ "id": PROJECT_ID, "path_with_namespace": PROJECT, "default_branch": "main" });
    with(json!({ "object_kind": kind, "project": project, "user": { "id": 2, "username": "bob" } }), members)
}

/// Merge request 1, which alice opened.
fn request(members: Value) -> Value {
    let request = json!({
        "id": 700_001, "iid": 1, "title": "Change", "author_id": 1, "updated_at": "2027-01-15 09:00:00 +0100",
        "source_branch": "branch-1", "target_branch": "main", "last_commit": { "id": HEAD_OF_1 },
        "source_project_id": PROJECT_ID, "target_project_id": PROJECT_ID,
    });
    with(request, members)
}

fn on_request(action: &str) -> Value {
    payload("merge_request", json!({ "object_attributes": request(json!({ "action": action })) }))
}

fn on_issue(action: &str) -> Value {
    let issue =
        json!({ "id": 800_001, "iid": 1, "action": action, "author_id": 2, "updated_at": "2027-01-15 08:00:00 UTC" });
    payload("issue", json!({ "object_attributes": issue }))
}

fn note(members: Value) -> Value {
    let note = with(json!({ "id": 1, "note": "Hello", "created_at": "2027-01-15T08:00:00.000Z" }), members);
    payload("note", json!({ "object_attributes": note, "merge_request": request(json!({})) }))
}

fn pipeline(members: Value, request: Value) -> Value {
    let usual = json!({ "id": 9001, "iid": 2, "sha": HEAD_OF_1, "status": "failed", "ref": "main", "source": "push" });
    let job = |id, name, may_fail| json!({ "id": id, "name": name, "status": "failed", "allow_failure": may_fail });
    let builds = [job(7, "lint", true), job(8, "test", false)];
    payload(
        "pipeline",
        json!({ "object_attributes": with(usual, members), "merge_request": request, "builds": builds }),
    )
}

fn push(branch: &str, before: &str) -> Value {
    payload("push", json!({ "ref": format!("refs/heads/{branch}"), "before": before }))
}

fn is_accepted(pairs: &[(&str, &str)], body: &str, secret: &str) -> bool {
    let verdict = dialect().verify_webhook(Webhook::new(&headers(pairs), body.as_bytes()), &Token::new(secret), START);
    verdict.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Unauthorized)).is_ok()
}

#[test]
fn a_secret_token_must_match_in_full() {
    let accepts = |given| is_accepted(&[("x-gitlab-token", given)], "{}", "s3cret");
    assert_eq!(["s3cret", "s3cre", "S3CRET", ""].map(accepts), [true, false, false, false]);
    assert!(!is_accepted(&[], "{}", "s3cret"));
}

#[test]
fn a_signature_covers_the_id_the_time_and_the_raw_body() {
    let secret = format!("whsec_{}", STANDARD.encode("key"));
    let sign = |key: &str, time: i64| {
        let mac =
            Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(format!("D1.{time}.{{ }}"));
        format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()))
    };
    let accepts = |id: &str, time: i64, signature: &str, body: &str| {
        let time = time.to_string();
        is_accepted(
            &[("webhook-id", id), ("webhook-timestamp", &time), ("webhook-signature", signature)],
            body,
            &secret,
        )
    };
    let time = START.timestamp();
    assert!(accepts("D1", time, &sign("key", time), "{ }"));
    assert!(accepts("D1", time - 300, &format!("{} {}", sign("old", time - 300), sign("key", time - 300)), "{ }"));
    assert!(!accepts("D1", time, &sign("key", time), "{}"));
    assert!(!accepts("D2", time, &sign("key", time), "{ }"));
    assert!(!accepts("D1", time + 1, &sign("key", time), "{ }"));
    assert!(!accepts("D1", time, &sign("other", time), "{ }"));
    assert!(!accepts("D1", time, "v1,", "{ }"));
    for far in [time - 301, time + 301, i64::MIN] {
        assert!(!accepts("D1", far, &sign("key", far), "{ }"));
    }
    assert!(!is_accepted(&[("x-gitlab-token", &secret)], "{ }", &secret));
}

#[tokio::test(start_paused = true)]
async fn a_delivery_outdates_exactly_what_it_is_about() {
    let job = payload("build", json!({ "pipeline_id": 9001, "sha": HEAD_OF_1 }));
    let of_merged_result = pipeline(json!({ "id": 9002, "sha": "f".repeat(40) }), json!({ "id": 700_002, "iid": 2 }));
    let cases = [
        (on_issue("close"), vec!["issues", "#1", "#1 notes", "#1 graphql"]),
        (on_request("update"), vec!["issues", "!1"]),
        (on_request("merge"), vec!["issues", "!1", "!2"]),
        (note(json!({})), vec!["issues", "!1"]),
        (job, vec!["issues", "!1", "!1 statuses", "!1 jobs"]),
        (pipeline(json!({}), Value::Null), vec!["issues", "!1", "!1 statuses", "!1 jobs"]),
        (of_merged_result, vec!["issues", "!2", "!2 jobs"]),
        (push("branch-1", HEAD_OF_1), vec!["issues", "!1", "!1 statuses"]),
        (push("main", &"a".repeat(40)), vec!["issues", "!1", "!2"]),
        (payload("release", json!({})), vec!["issues"]),
        (payload("invented_later", json!({})), vec![]),
    ];
    for (body, expected) in cases {
        assert_eq!(outdated_by(async |rig| rig.engine.announce(&parse(&body).unwrap())).await, expected, "{body}");
    }
}

#[test]
fn each_action_gives_its_event_at_the_items_time() {
    use EventKind::*;
    let of_requests = [("open", PrOpened), ("reopen", PrUpdated), ("merge", PrMerged), ("close", PrClosed)];
    let of_issues = [("open", IssueOpened), ("update", IssueUpdated), ("close", IssueClosed)];
    let requests = of_requests.map(|(action, kind)| (on_request(action), kind));
    for (body, kind) in requests.into_iter().chain(of_issues.map(|(action, kind)| (on_issue(action), kind))) {
        let delivery = parse(&body).unwrap();
        assert_eq!((delivery.id.as_deref(), delivery.repository.as_deref()), (Some("D1"), Some(PROJECT)));
        assert_eq!(Vec::from_iter(delivery.events.iter().map(|it| (it.kind, it.changed_at))), [(kind, Some(START))]);
    }
    for quiet in [on_request("unapproved"), note(json!({ "system": true })), note(json!({ "action": "update" }))] {
        assert_eq!(events(&quiet), []);
    }
}

#[test]
fn the_author_is_not_whoever_acted() {
    let who = |body| events(&body).pop().map(|event| (event.author, event.author_id, event.trust)).unwrap();
    assert_eq!(who(on_request("update")), (None, Some("gid://gitlab/User/1".into()), Trust::Unknown));
    for by_bob in [on_issue("open"), note(json!({})), on_request("approved")] {
        assert_eq!(who(by_bob), (Some("bob".into()), None, Trust::Unknown));
    }
}

#[test]
fn a_failure_on_the_default_branch_names_the_job_to_blame() {
    let event = events(&pipeline(json!({}), Value::Null)).remove(0);
    assert_eq!((event.kind, event.trust), (EventKind::DefaultBranchCiFailed, Trust::Writer));
    let check = event.check.unwrap();
    assert_eq!(
        (event.commit.as_deref(), check.name.as_str(), check.id.as_deref()),
        (Some(HEAD_OF_1), "test", Some("8"))
    );
}

#[test]
fn nothing_else_called_main_is_the_default_branch() {
    let outcome = |members, request| {
        let delivery = parse(&pipeline(members, request)).unwrap();
        (delivery.events.first().map(|it| (it.kind, it.pull, it.is_from_fork)), delivery.failed_commit.is_some())
    };
    let of_request = || json!({ "source": "merge_request_event" });
    let from_fork = request(json!({ "source_branch": "main", "source_project_id": 99 }));
    assert_eq!(outcome(of_request(), from_fork), (Some((EventKind::PrCiFailed, Some(1), Some(true))), false));
    assert_eq!(outcome(of_request(), request(json!({ "target_project_id": 99 }))), (None, false));
    for unplaced in [of_request(), json!({ "source": "external" }), json!({ "ref": "topic" })] {
        assert_eq!(outcome(unplaced, Value::Null), (None, true));
    }
    for ignored in [json!({ "tag": true }), json!({ "source": "parent_pipeline" }), json!({ "status": "canceled" })] {
        assert_eq!(outcome(ignored, Value::Null), (None, false));
    }
}

#[test]
fn a_damaged_payload_is_refused_or_read_and_never_panics() {
    assert_eq!(parse(&json!({ "event_name": "user_add_to_group" })).unwrap(), Delivery::default());
    assert_eq!(parse(&payload("issue", json!({}))).unwrap_err().kind(), ErrorKind::InvalidInput);
    let samples = [on_issue("open"), on_request("merge"), note(json!({})), pipeline(json!({}), request(json!({})))];
    let bodies = samples.map(|body| body.to_string());
    let inputs = forgegate_testkit::OddInputs::builder().paths(&[]);
    let bodies: Vec<&str> = bodies.iter().map(String::as_str).collect();
    let headers = ["x-gitlab-token", "webhook-id", "webhook-timestamp", "webhook-signature"];
    inputs.headers(&headers).request_bodies(&bodies).build().exercise_webhooks(&*dialect());
}

#[tokio::test(start_paused = true)]
async fn a_poll_finds_the_same_comments_and_reviews() {
    let objection = json!({ "reviewers": [{ "id": 2, "state": "requested_changes" }], "changes": { "reviewers": [] } });
    let reviews = [
        (ReviewDecision::Approved, on_request("approval")),
        (ReviewDecision::ChangesRequested, with(on_request("update"), objection)),
    ];
    for (decision, review) in reviews {
        let rig = Rig::with_items(0);
        rig.gitlab.state().add_pull(&PullSeed::builder("branch-1").review(decision).build());
        rig.scm().comment(&now(), 1, "Hello").await.unwrap();
        let polled = rig.scm().activity(&now(), 1).await.unwrap().value;
        let delivered = [events(&note(json!({}))), events(&review)].concat();
        let facts =
            |events: &[Event]| Vec::from_iter(events.iter().map(|it| (it.identity(), it.decision, it.body.clone())));
        assert_eq!(facts(&polled), facts(&delivered));
        assert_eq!(polled[1].decision, Some(decision));
    }
}

#[tokio::test(start_paused = true)]
async fn an_issues_comments_are_polled_oldest_first() {
    let rig = Rig::with_items(1);
    for text in ["first", "second"] {
        rig.tracker().comment(&now(), "1", text).await.unwrap();
    }
    let polled = rig.tracker().activity(&now(), "1").await.unwrap().value;
    let found: Vec<_> = polled.iter().map(|event| (event.issue.as_deref(), event.body.as_deref())).collect();
    assert_eq!(found, [(Some("1"), Some("first")), (Some("1"), Some("second"))]);
}

#[tokio::test(start_paused = true)]
async fn the_default_branch_has_its_checks_and_their_logs() {
    let (rig, job) = (Rig::with_items(1), CheckSeed::new("test", CheckStatus::Failed));
    assert!(rig.scm().default_branch(&now()).await.unwrap().value.checks.items.is_empty());
    let sha = rig.gitlab.state().set_default_branch_checks(vec![job.clone()]);
    let branch = rig.scm().default_branch(&now()).await.unwrap().value;
    assert_eq!((branch.name.as_str(), branch.head_sha, branch.checks.items.len()), ("main", sha, 1));
    assert_eq!(rig.scm().check_log(&now(), &branch.checks.items[0]).await.unwrap().value.text, job.log);
}

#[tokio::test(start_paused = true)]
async fn developers_and_above_can_write() {
    let rig = Rig::with_items(0);
    let users = [("alice", true), ("carol", true), ("bob", false), ("nobody", false), ("1", false)];
    for (user, expected) in users.into_iter().chain([("gid://gitlab/User/1", true), ("gid://gitlab/User/9", false)]) {
        assert_eq!(rig.scm().can_write(&now(), user).await.unwrap().value, expected, "{user}");
    }
}
