//! Verifying deliveries, and what they mean.

use forgegate_core::provider::{DataClass, Delivery, Subject, Tag, Token, Webhook};
use forgegate_core::transport::HeaderMap;
use forgegate_core::{ErrorKind, EventKind, Result, Trust};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::rig::{Rig, START, dialect, get, now};

fn headers(name: &str, value: &str) -> HeaderMap {
    HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())])
}

fn parse(body: impl ToString) -> Result<Delivery> {
    dialect().parse_webhook(Webhook::new(&headers("x-atlassian-webhook-identifier", "77"), body.to_string().as_bytes()))
}

/// A payload about ENG-1, whose status is of `category` and whose field `changed` was `from`.
fn payload(event: &str, category: &str, (changed, from): (&str, &str)) -> Value {
    let fields = json!({
        "summary": "Issue 1",
        "description": "In *wiki* markup",
        "status": { "name": "Some status", "statusCategory": { "key": category } },
        "reporter": { "accountId": "557058:a11ce", "displayName": "alice" },
        "updated": "2027-01-15T03:00:00.000-0500",
    });
    json!({
        "timestamp": 1_800_001_200_000_i64,
        "webhookEvent": event,
        "issue": { "id": "10001", "key": "ENG-1", "self": "https://jira.test/rest/api/2/10001", "fields": fields },
        "changelog": { "items": [{ "field": changed, "fromString": from }] },
        "comment": { "id": "1", "body": "Hello", "author": { "accountId": "557058:b0b", "displayName": "bob" } },
    })
}

#[test]
fn only_a_signature_of_the_raw_bytes_under_the_secret_passes() {
    let body = br#"{"webhookEvent": "jira:issue_created", "timestamp": 1}"#;
    let digest = Hmac::<sha2::Sha256>::new_from_slice(b"s3cret").unwrap().chain_update(body).finalize().into_bytes();
    let verify = |header, body: &[u8], secret| {
        let headers = headers(header, &format!("sha256={}", hex::encode(digest)));
        dialect().verify_webhook(Webhook::new(&headers, body), &Token::new(secret), START).err().map(|it| it.kind())
    };
    assert_eq!(verify("x-hub-signature", body, "s3cret"), None);
    let respaced = br#"{"webhookEvent":"jira:issue_created","timestamp":1}"#;
    let wrong = [
        verify("x-hub-signature", respaced, "s3cret"),
        verify("x-hub-signature", body, "other"),
        verify("x-other", body, "s3cret"),
    ];
    assert_eq!(wrong, [Some(ErrorKind::Unauthorized); 3]);
}

#[test]
fn each_event_has_its_kind() {
    let cases = [
        ("jira:issue_created", "new", "status", Some(EventKind::IssueOpened)),
        ("jira:issue_updated", "indeterminate", "status", Some(EventKind::IssueUpdated)),
        ("jira:issue_updated", "done", "status", Some(EventKind::IssueClosed)),
        ("jira:issue_updated", "done", "labels", Some(EventKind::IssueUpdated)),
        ("jira:issue_deleted", "done", "status", Some(EventKind::IssueUpdated)),
        ("comment_created", "new", "", Some(EventKind::Comment)),
        ("comment_updated", "new", "", None),
    ];
    for (name, category, changed, kind) in cases {
        let delivery = parse(payload(name, category, (changed, "x"))).unwrap();
        assert_eq!(delivery.events.first().map(|event| event.kind), kind, "{name} {category} {changed}");
        assert_eq!((delivery.id.as_deref(), delivery.repository.as_deref()), (Some("77"), Some("ENG")));
        assert_eq!(delivery.tags, [Subject::named("ENG").item(1)]);
        assert!(delivery.events.iter().all(|event| event.trust == Trust::Unknown));
    }
}

#[test]
fn a_deletion_is_not_a_repeat_of_the_last_edit() {
    let identity = |name| parse(payload(name, "new", ("summary", "x"))).unwrap().events[0].identity();
    assert_ne!(identity("jira:issue_updated"), identity("jira:issue_deleted"));
}

#[tokio::test(start_paused = true)]
async fn a_comment_is_its_writers_and_is_the_event_that_a_poll_finds() {
    let delivery = parse(payload("comment_created", "new", ("", ""))).unwrap();
    let event = &delivery.events[0];
    let told = [&event.author, &event.author_id, &event.body, &event.url].map(|it| it.as_deref().unwrap());
    assert_eq!(told, ["bob", "557058:b0b", "Hello", "https://jira.test/browse/ENG-1?focusedCommentId=1"]);
    assert_eq!(delivery.covers, [DataClass::Comments]);

    let tracker = Rig::with_issues(1).tracker();
    for text in ["Hello", "Later"] {
        tracker.comment(&now(), "ENG-1", text).await.unwrap();
    }
    let polled = tracker.activity(&now(), "ENG-1").await.unwrap().value;
    assert_eq!((polled.len(), polled[0].identity(), &polled[0].url), (2, event.identity(), &event.url));
}

#[test]
fn a_change_reaches_the_old_key_and_the_issues_that_show_this_one() {
    let mut moved = payload("jira:issue_updated", "new", ("Key", "OPS-9"));
    moved["issue"]["fields"]["parent"] = json!({ "key": "ENG-2" });
    moved["issue"]["fields"]["issuelinks"] = json!([{ "outwardIssue": { "key": "WEB-3" } }]);
    let expected =
        [("ENG", 1), ("ENG", 2), ("WEB", 3), ("OPS", 9)].map(|(key, number)| Subject::named(key).item(number));
    assert_eq!(parse(moved).unwrap().tags, expected);

    let link =
        json!({ "webhookEvent": "issuelink_created", "issueLink": { "sourceIssueId": 1, "destinationIssueId": 2 } });
    assert_eq!(parse(link).unwrap().tags, [Tag::id("1"), Tag::id("2")]);
    let project = json!({ "webhookEvent": "project_deleted", "project": { "key": "ENG" } });
    assert_eq!(parse(project).unwrap().tags, [Subject::named("ENG").whole()]);
}

#[tokio::test(start_paused = true)]
async fn a_delivery_outdates_its_issue_by_key_and_by_id_and_no_other() {
    let (rig, paths) = (Rig::with_issues(2), ["/issue/ENG-1", "/issue/10001", "/issue/ENG-2"]);
    for path in paths {
        rig.relay(get(path)).await;
    }
    rig.engine.announce(&parse(payload("jira:issue_updated", "new", ("summary", "x"))).unwrap());
    for (path, expected) in paths.into_iter().zip([false, false, true]) {
        assert_eq!(rig.is_cached(get(path)).await, expected, "{path}");
    }
}

#[test]
fn an_unknown_event_is_ignored_and_a_damaged_one_is_malformed() {
    assert_eq!(parse(json!({ "webhookEvent": "sprint_started", "project": 7 })).unwrap(), Delivery::default());
    for body in ["", "{}", r#"{"webhookEvent":"jira:issue_updated"}"#] {
        assert_eq!(parse(body).unwrap_err().kind(), ErrorKind::InvalidInput, "{body}");
    }
    let (whole, mut random) =
        (payload("jira:issue_deleted", "new", ("Key", "OPS-9")).to_string(), fastrand::Rng::with_seed(3));
    for _ in 0..2000 {
        let (mut body, at) = (whole.clone(), random.usize(..whole.len()));
        let piece = random.choice(["", "9999", "-", "é", "null", "\""]).unwrap();
        body.replace_range(at..(at + random.usize(..6)).min(whole.len()), piece);
        assert!(parse(&body).err().is_none_or(|error| error.kind() == ErrorKind::InvalidInput), "{body}");
    }
}
