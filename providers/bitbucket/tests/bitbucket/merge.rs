//! Merges, which take no expected head and may finish after their reply.

use std::time::Duration;

use forgegate_core::{Context, ErrorKind, MergeOptions, MergeOutcome, PullState, Result};
use forgegate_testkit::Answer;
use forgegate_testkit::conformance::PullSeed;

use crate::rig::{Rig, now};

fn slow(seconds: u64) -> Rig {
    let rig = Rig::with_pulls(1);
    rig.bitbucket.state().set_merge_time(Duration::from_secs(seconds));
    rig
}

async fn merge(rig: &Rig, number: u64) -> Result<MergeOutcome> {
    rig.scm.merge(&Context::default(), number, &MergeOptions::default()).await
}

async fn state(rig: &Rig) -> PullState {
    rig.scm.summary(&Context::default(), 1).await.unwrap().value.state
}

#[tokio::test(start_paused = true)]
async fn a_202_is_followed_to_its_end_and_outdates_reads_made_meanwhile() {
    let rig = slow(5);
    let meanwhile = async {
        tokio::time::sleep(Duration::from_secs(4)).await;
        state(&rig).await
    };
    let (outcome, meanwhile) = tokio::join!(merge(&rig, 1), meanwhile);
    assert_eq!(outcome.unwrap(), MergeOutcome::Merged { sha: Some("abababababab".into()) });
    assert_eq!((meanwhile, state(&rig).await, rig.posts()), (PullState::Open, PullState::Merged, 1));
}

#[tokio::test(start_paused = true)]
async fn a_merge_that_outlasts_the_callers_wait_is_in_progress() {
    let rig = slow(300);
    assert_eq!((merge(&rig, 1).await.unwrap(), rig.posts()), (MergeOutcome::InProgress, 1));
}

#[tokio::test(start_paused = true)]
async fn a_limit_after_the_202_does_not_invite_a_second_merge() {
    let rig = slow(2);
    rig.bitbucket.state().set_hourly_limit(1);
    assert_eq!(merge(&rig, 1).await.unwrap(), MergeOutcome::InProgress);
    assert_eq!(rig.bitbucket.totals().refusals, 1);
}

#[tokio::test(start_paused = true)]
async fn a_merge_that_fails_after_its_202_is_a_conflict() {
    let rig = slow(2);
    rig.bitbucket.state().add_pull(&PullSeed::builder("conflicting").has_conflicts(true).build());
    assert_eq!(merge(&rig, 2).await.unwrap_err().kind(), ErrorKind::Conflict);
}

#[tokio::test(start_paused = true)]
async fn repeating_a_merge_whose_reply_was_lost_finds_it_merged() {
    let rig = Rig::with_pulls(1);
    rig.bitbucket.drop_replies(1, |call| call.method == "POST");
    assert!(merge(&rig, 1).await.unwrap_err().may_have_landed());
    assert!(matches!(merge(&rig, 1).await, Ok(MergeOutcome::Merged { .. })));
    assert_eq!(rig.bitbucket.received()[1].status, 400);
}

#[tokio::test(start_paused = true)]
async fn a_555_is_not_sent_again() {
    let rig = Rig::with_pulls(1);
    rig.bitbucket.replace(1, |_| Some(Answer::empty(555)));
    assert!(merge(&rig, 1).await.unwrap_err().may_have_landed());
    assert_eq!(rig.posts(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_expected_head_is_checked_against_a_fresh_read() {
    let rig = Rig::with_pulls(1);
    let expecting = |head: &str| MergeOptions::builder().expected_head(head).build();
    state(&rig).await;
    let pushed = rig.bitbucket.state().push(1).unwrap();
    for head in [rig.heads[0].as_str(), "", "0"] {
        let refused = rig.scm.merge(&Context::default(), 1, &expecting(head)).await;
        assert_eq!((refused.unwrap_err().kind(), rig.posts()), (ErrorKind::Conflict, 0), "{head}");
    }
    assert!(matches!(rig.scm.merge(&now(), 1, &expecting(&pushed)).await, Ok(MergeOutcome::Merged { .. })));
}
