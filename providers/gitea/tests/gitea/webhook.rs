use chrono::DateTime;
use forgegate_core::provider::{Delivery, Subject, Token, Webhook};
use forgegate_core::{ErrorKind, EventKind, Result, Trust};
use serde_json::{Value, json};

use crate::dialect::{SHA, dialect, header_map};
use crate::scripted::pull;

fn parse_bytes(event: &str, body: &[u8]) -> Result<Delivery> {
    dialect().parse_webhook(Webhook::new(&header_map(&[("x-gitea-event", event), ("x-gitea-delivery", "d-1")]), body))
}

/// `payload`, from the repository `Octo/app`.
fn in_repository(mut payload: Value) -> Vec<u8> {
    payload["repository"] = json!({"full_name": "Octo/app", "html_url": "https://gitea.test/Octo/app"});
    payload.to_string().into()
}

fn parse(event: &str, payload: Value) -> Delivery {
    parse_bytes(event, &in_repository(payload)).unwrap()
}

fn issue() -> Value {
    json!({"number": 8, "title": "Crash", "state": "open", "html_url": "", "user": {"id": 2, "login": "octo"}})
}

fn comment_by(login: &str) -> Value {
    json!({"id": 90, "body": "Hello", "user": {"id": 3, "login": login}})
}

fn status(state: &str, link: &str) -> Value {
    json!({"sha": SHA, "context": "test", "state": state, "target_url": link})
}

fn samples() -> Vec<(&'static str, Value)> {
    let of_pull = |action, changes| json!({"action": action, "pull_request": pull(changes)});
    let review = json!({"action": "reviewed", "pull_request": pull(json!({})), "review": {"content": "Well"}});
    vec![
        ("issues", json!({"action": "opened", "issue": issue()})),
        ("issues", json!({"action": "label_updated", "issue": issue()})),
        ("issues", json!({"action": "closed", "issue": issue()})),
        ("issues", json!({"action": "a_later_action", "issue": issue()})),
        ("issue_comment", json!({"action": "created", "issue": issue(), "comment": comment_by("mona")})),
        ("issue_comment", json!({"action": "edited", "issue": issue(), "comment": comment_by("mona")})),
        ("pull_request", of_pull("opened", json!({}))),
        ("pull_request", of_pull("synchronized", json!({}))),
        ("pull_request", of_pull("review_requested", json!({}))),
        ("pull_request", of_pull("closed", json!({"state": "closed"}))),
        ("pull_request", of_pull("closed", json!({"state": "closed", "merged": true}))),
        ("pull_request_approved", review.clone()),
        ("pull_request_rejected", review.clone()),
        ("pull_request_comment", review),
        ("status", status("success", "")),
        ("push", json!({"ref": "refs/heads/fix/login"})),
        ("delete", json!({"ref": "fix/login"})),
        ("release", json!({"action": "published"})),
        ("repository", json!({"action": "deleted"})),
        ("a_later_event", json!({})),
    ]
}

#[test]
fn only_the_signature_of_these_bytes_under_this_secret_passes() {
    let signed = [("x-gitea-signature", "adbde1ce40c89c14215687d5d762a47df6dfaefcfad61e2e86718ffc8498571b")];
    let verify = |headers: &[(&str, &str)], body: &str, secret| {
        let headers = header_map(headers);
        let webhook = Webhook::new(&headers, body.as_bytes());
        dialect().verify_webhook(webhook, &Token::new(secret), DateTime::UNIX_EPOCH).map_err(|error| error.kind())
    };
    assert_eq!(verify(&signed, "{}", "s3cret"), Ok(()));
    let refused = [verify(&signed, "{} ", "s3cret"), verify(&signed, "{}", "other"), verify(&[], "{}", "s3cret")];
    assert_eq!(refused, [Err(ErrorKind::Unauthorized); 3]);
}

#[test]
fn deliveries_have_tags_and_events() {
    let describe = |(event, payload): (&str, Value)| {
        let (action, delivery) = (payload["action"].as_str().unwrap_or("-").to_owned(), parse(event, payload));
        assert_eq!(delivery.id.as_deref(), Some("d-1"));
        assert!(delivery.tags.iter().all(|tag| tag.subject == Subject::named("octo/app")));
        let parts: Vec<_> = delivery.tags.iter().map(|tag| &tag.part).collect();
        let events: Vec<_> = delivery.events.iter().map(|event| (event.kind, event.decision)).collect();
        format!("{event} {action}: outdates {parts:?}, covers {:?}, gives {events:?}\n", delivery.covers)
    };
    insta::assert_snapshot!(samples().into_iter().map(describe).collect::<String>());
}

#[test]
fn a_failed_status_is_left_to_be_looked_up() {
    let failed = |state, link| parse("status", status(state, link)).failed_commit;
    assert_eq!([failed("pending", ""), failed("success", ""), failed("later", "")], [None, None, None]);
    let job = failed("failure", "https://gitea.test/Octo/app/actions/runs/4/jobs/0").unwrap();
    assert_eq!((job.sha.as_str(), job.check.id), (SHA, Some(format!("{SHA}/4/jobs/0"))));
    assert_eq!(failed("error", "https://ci.test/actions/runs/4/jobs/0").unwrap().check.id, None);
    assert_eq!(failed("error", "https://gitea.test/").unwrap().check.url, None);
}

#[test]
fn trust_is_that_of_whoever_wrote_the_comment() {
    let trust = |login| {
        let payload = json!({"action": "created", "issue": issue(), "comment": comment_by(login)});
        parse("issue_comment", payload).events[0].trust
    };
    assert_eq!([trust("octo"), trust("octo2")], [Trust::Writer, Trust::Unknown]);
}

#[test]
fn a_forks_branch_and_a_pull_shown_as_an_issue_are_told_apart() {
    let forked = pull(json!({"head": {"label": "main", "sha": SHA, "repo_id": 2}}));
    let event = parse("pull_request", json!({"action": "opened", "pull_request": forked})).events.remove(0);
    assert_eq!((event.kind, event.is_from_fork), (EventKind::PrOpened, Some(true)));

    let mut payload = json!({"action": "created", "issue": issue(), "comment": comment_by("mona")});
    payload["issue"]["pull_request"] = json!({});
    let event = parse("issue_comment", payload).events.remove(0);
    assert_eq!((event.pull, event.issue, event.is_from_fork), (Some(8), None, None));
}

#[test]
fn a_damaged_payload_is_invalid_input_and_never_a_panic() {
    let (mut random, samples, mut refused) = (fastrand::Rng::with_seed(6), samples(), 0);
    for _ in 0..3000 {
        let (event, payload) = random.choice(&samples).unwrap().clone();
        let mut body = in_repository(payload);
        let start = random.usize(..body.len());
        let patch = random.choice(["", "é", "null", "-1", "\"", "[", "99999999999999999999"]).unwrap();
        body.splice(start..body.len().min(start + random.usize(..6)), patch.bytes());
        if let Err(error) = parse_bytes(event, &body) {
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            refused += 1;
        }
    }
    assert!((1..3000).contains(&refused));
}
