//! Cases for what polling for events, and deciding whether to act on one, need.

#![expect(missing_docs, reason = "a case's name says what it checks")]

use forgegate_core::{CheckStatus, Event, EventKind, Fetched, ReviewDecision};

use super::harness::AWKWARD_TEXT;
use super::{Capability, CheckSeed, Harness, PullSeed};

/// The pull request, the issue and the text of each comment in `activity`.
fn comments(activity: &Fetched<Vec<Event>>) -> Vec<(Option<u64>, Option<&str>, Option<&str>)> {
    let comments = activity.value.iter().filter(|event| event.kind == EventKind::Comment);
    comments.map(|event| (event.pull, event.issue.as_deref(), event.body.as_deref())).collect()
}

pub async fn scm_default_branch_has_none_of_a_pulls_checks(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let checks = vec![CheckSeed::new("only-on-the-pull", CheckStatus::Failed)];
    let pull = kit.pull(PullSeed::builder("failing").checks(checks).build()).await;
    let Some(main) = kit.if_declared(Capability::DefaultBranch, scm.default_branch(&kit.context).await) else { return };
    assert!(main.value.name == "main" && !pull.head_sha.starts_with(&main.value.head_sha), "{main:?}");
    assert!(main.value.checks.items.iter().all(|check| check.name != "only-on-the-pull"), "{main:?}");
}

pub async fn scm_only_a_known_user_can_write(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let pull = scm.summary(&kit.context, kit.plain_pull("own").await.number).await.unwrap().value;
    let author = pull.author_id.or(pull.author).expect("an author");
    let Some(can) = kit.if_declared(Capability::Permissions, scm.can_write(&kit.context, &author).await) else {
        return;
    };
    assert!(can.value, "{author} pushed a branch");
    let stranger = scm.can_write(&kit.context, &author.replacen(char::is_alphanumeric, "zz", 1)).await;
    assert!(!stranger.is_ok_and(|can| can.value));
}

pub async fn scm_activity_gains_a_comment_and_keeps_its_earlier_events(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let number = kit.pull(PullSeed::builder("talk").review(ReviewDecision::Approved).build()).await.number;
    let Some(before) = kit.if_declared(Capability::Activity, scm.activity(&kit.context, number).await) else { return };
    assert!(before.value.iter().any(|event| event.decision == Some(ReviewDecision::Approved)), "{before:?}");
    scm.comment(&kit.context, number, AWKWARD_TEXT).await.unwrap();
    let after = scm.activity(&kit.context, number).await.unwrap();
    assert_eq!(comments(&after), [(Some(number), None, Some(AWKWARD_TEXT))]);
    let is_new = |event: &&Event| before.value.iter().all(|old| old.identity() != event.identity());
    assert_eq!(after.value.iter().filter(is_new).count(), 1, "an event would be reported again: {after:?}");
}

pub async fn tracker_activity_tells_equal_comments_apart(kit: &Harness<'_>) {
    let Some(tracker) = kit.tracker() else { return };
    let id = kit.plain_issue("Talk").await;
    let Some(before) = kit.if_declared(Capability::Activity, tracker.activity(&kit.context, &id).await) else { return };
    assert_eq!(before.value, []);
    for _ in 0..2 {
        tracker.comment(&kit.context, &id, AWKWARD_TEXT).await.unwrap();
    }
    let after = tracker.activity(&kit.context, &id).await.unwrap();
    assert_eq!(comments(&after), [(None, Some(id.as_str()), Some(AWKWARD_TEXT)); 2]);
    assert_ne!(after.value.first().map(Event::identity), after.value.last().map(Event::identity));
}
