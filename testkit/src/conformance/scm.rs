//! Cases for `Scm`.

#![expect(missing_docs, reason = "a case's name says what it checks")]

use forgegate_core::CheckStatus::{Failed, Passed, Pending};
use forgegate_core::{
    Blocker, CiState, ErrorKind, MergeMethod, MergeOptions, MergeOutcome, MergeState, PullState, ReviewDecision, enrich,
};

use super::harness::{AWKWARD_TEXT, failure, sorted};
use super::{Capability, CheckSeed, Harness, PullSeed, ThreadSeed};

pub async fn scm_summary_describes_the_pull(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let seeded = kit.pull(PullSeed::builder("feature/login").title(AWKWARD_TEXT).build()).await;
    let pull = scm.summary(&kit.context, seeded.number).await.unwrap().value;
    assert_eq!((pull.number, pull.title.as_str(), pull.state), (seeded.number, AWKWARD_TEXT, PullState::Open));
    assert_eq!((pull.head_branch.as_str(), pull.base_branch.as_str()), ("feature/login", "main"));
    assert!(pull.head_sha.len() >= 12 && seeded.head_sha.starts_with(&pull.head_sha), "{pull:?}");
    assert!(!pull.is_draft && !pull.is_from_fork, "{pull:?}");
    assert!(pull.url.starts_with("http") && pull.author.is_some() && pull.updated_at.is_some(), "{pull:?}");
}

pub async fn scm_repeated_read_is_cached_and_states_its_age(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let number = kit.plain_pull("cached").await.number;
    kit.assert_cached(async || scm.summary(&kit.context, number).await).await;
}

pub async fn scm_open_pulls_are_read_past_the_first_page(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let mut numbers = Vec::new();
    for index in 0..kit.site.longest_page + 2 {
        numbers.push(kit.plain_pull(&format!("branch-{index}")).await.number);
    }
    let list = scm.open_pulls(&kit.context).await.unwrap().value;
    assert_eq!(sorted(list.items.iter().map(|pull| pull.number)), sorted(numbers.clone()));
    assert!(!list.is_truncated);

    let (mut paged, mut cursor) = (Vec::new(), None);
    for _ in 0..numbers.len() {
        let page = scm.open_pulls_page(&kit.context, cursor).await.unwrap().value;
        paged.extend(page.items.iter().map(|pull| pull.number));
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    assert_eq!((sorted(paged), cursor), (sorted(numbers), None));
}

pub async fn scm_pull_for_branch_finds_only_this_repositorys_branch(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let own = kit.plain_pull("fix/a+b").await.number;
    kit.plain_pull("fix/a+b-2").await;
    let forked = kit.pull(PullSeed::builder("forked").is_from_fork(true).build()).await.number;
    for (branch, expected) in [("fix/a+b", Some(own)), ("fix", None), ("forked", None), ("no\"such", None)] {
        let found = scm.pull_for_branch(&kit.context, branch).await.unwrap().value;
        assert_eq!(found.map(|pull| pull.number), expected, "branch {branch}");
    }
    assert!(scm.summary(&kit.context, forked).await.unwrap().value.is_from_fork);
}

pub async fn scm_checks_have_their_names_and_states(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let expected = [("build", Passed), ("deploy", Pending), ("test", Failed)];
    let seeds = expected.map(|(name, status)| CheckSeed::new(name, status));
    let number = kit.pull(PullSeed::builder("checked").checks(seeds.into()).build()).await.number;
    let checks = scm.checks(&kit.context, number).await.unwrap().value;
    assert_eq!((checks.items.len(), checks.is_truncated), (3, false), "{checks:?}");
    for (name, status) in expected {
        let found = checks.items.iter().find(|check| check.name == name).map(|check| check.status);
        // Some services have one state for all that is unfinished.
        let is_running = status == Pending && found == Some(forgegate_core::CheckStatus::Running);
        assert!(found == Some(status) || is_running, "{name} is {found:?}");
    }
    let summary = scm.ci_summary(&kit.context, number).await.unwrap().value;
    assert_eq!((summary.total, summary.passed, summary.failed, summary.pending), (3, 1, 1, 1));
}

pub async fn scm_ci_passes_only_when_every_check_did(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let states = [
        ("none", vec![], CiState::None),
        ("passing", vec![Passed, Passed], CiState::Passing),
        ("pending", vec![Passed, Pending], CiState::Pending),
        ("failing", vec![Failed, Passed], CiState::Failing),
    ];
    for (branch, statuses, expected) in states {
        let checks = ["build", "test"].iter().zip(statuses).map(|(name, status)| CheckSeed::new(name, status));
        let number = kit.pull(PullSeed::builder(branch).checks(checks.collect()).build()).await.number;
        assert_eq!(scm.ci_summary(&kit.context, number).await.unwrap().value.state, expected);
    }
}

pub async fn scm_check_log_is_fetched_on_every_call(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let seed = CheckSeed::new("test", Failed);
    let number = kit.pull(PullSeed::builder("logged").checks(vec![seed.clone()]).build()).await.number;
    let check = scm.checks(&kit.context, number).await.unwrap().value.items.pop().expect("a check");
    for _ in 0..2 {
        let sent = kit.wire.requests();
        let Some(log) = kit.if_declared(Capability::CheckLogs, scm.check_log(&kit.context, &check).await) else {
            return;
        };
        assert_eq!((&log.value.text, log.value.is_truncated), (&seed.log, false));
        assert!(kit.wire.requests() > sent, "the log was cached");
    }
}

pub async fn scm_review_decision_follows_the_review(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    for review in [ReviewDecision::None, ReviewDecision::Approved, ReviewDecision::ChangesRequested] {
        let number = kit.pull(PullSeed::builder(format!("review-{review:?}")).review(review).build()).await.number;
        assert_eq!(scm.review_decision(&kit.context, number).await.unwrap().value, review);
    }
}

pub async fn scm_pending_comments_leave_out_resolved_threads(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let threads = vec![ThreadSeed::new("Settled", 2, true), ThreadSeed::new("Rename this", 4, false)];
    let number = kit.pull(PullSeed::builder("discussed").threads(threads).build()).await.number;
    scm.comment(&kit.context, number, "Not a review thread").await.unwrap();
    let pending = scm.pending_comments(&kit.context, number).await.unwrap().value;
    let found: Vec<_> = pending.items.iter().map(|it| (it.body.as_str(), it.path.as_deref(), it.line)).collect();
    assert_eq!(found, [("Rename this", Some(ThreadSeed::PATH), Some(4))]);
}

pub async fn scm_mergeability_is_stated_or_unknown_and_never_guessed(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let conflicting = kit.pull(PullSeed::builder("conflicting").has_conflicts(true).build()).await.number;
    let clean = kit.plain_pull("clean").await.number;
    let conflicting = scm.mergeability(&kit.context, conflicting).await.unwrap().value;
    let clean = scm.mergeability(&kit.context, clean).await.unwrap().value;
    if kit.can(Capability::Mergeability) {
        assert_eq!((clean.state, conflicting.state), (MergeState::Mergeable, MergeState::Blocked), "{clean:?}");
        assert!(conflicting.blockers.iter().any(|it| it.to_string().contains("conflict")), "{conflicting:?}");
    } else {
        assert_eq!(clean.state, MergeState::Unknown);
        assert_ne!(conflicting.state, MergeState::Mergeable);
    }
}

pub async fn scm_draft_is_blocked(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let number = kit.pull(PullSeed::builder("unfinished").is_draft(true).build()).await.number;
    assert!(scm.summary(&kit.context, number).await.unwrap().value.is_draft);
    let mergeability = scm.mergeability(&kit.context, number).await.unwrap().value;
    assert!(mergeability.blockers.contains(&Blocker::Draft), "{mergeability:?}");
}

pub async fn scm_enrichment_gets_all_six_parts(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let seed = PullSeed::builder("ready").checks(vec![CheckSeed::new("test", Passed)]).review(ReviewDecision::Approved);
    let number = kit.pull(seed.build()).await.number;
    let pull = enrich(&*scm, &kit.context, number).await;
    assert_eq!((pull.errors().count(), pull.ci_state(), pull.blockers()), (0, CiState::Passing, vec![]), "{pull:?}");
}

pub async fn scm_comment_is_sent_once_and_outdates_the_pull(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let number = kit.plain_pull("commented").await.number;
    scm.pending_comments(&kit.context, number).await.unwrap();
    let comment = scm.comment(&kit.context, number, AWKWARD_TEXT).await.unwrap();
    assert!(comment.body == AWKWARD_TEXT && !comment.id.is_empty(), "{comment:?}");
    assert_eq!(kit.wire.deliveries_of("marker-7f3a"), 1);
    let sent = kit.wire.requests();
    scm.pending_comments(&kit.context, number).await.unwrap();
    assert!(kit.wire.requests() > sent, "comments from before the write came from the cache");
}

pub async fn scm_merge_is_seen_by_the_next_read_of_any_token(kit: &Harness<'_>) {
    let (Some(scm), Some(other)) = (kit.scm(), kit.scm_with(&kit.site.read_only_token)) else { return };
    let (context, seeded) = (&kit.context, kit.plain_pull("merged").await);
    let observe = async |expected: PullState| {
        for scm in [&scm, &other] {
            let is_open = expected == PullState::Open;
            assert_eq!(scm.summary(context, seeded.number).await.unwrap().value.state, expected);
            assert_eq!(scm.open_pulls(context).await.unwrap().value.items.len(), usize::from(is_open));
            assert_eq!(scm.pull_for_branch(context, "merged").await.unwrap().value.is_some(), is_open);
            let blockers = scm.mergeability(context, seeded.number).await.unwrap().value.blockers;
            assert_eq!(blockers.contains(&Blocker::NotOpen), !is_open);
        }
    };
    observe(PullState::Open).await;
    let head = scm.summary(context, seeded.number).await.unwrap().value.head_sha;
    let outcome = scm.merge(context, seeded.number, &MergeOptions::builder().expected_head(head).build()).await;
    assert!(matches!(outcome, Ok(MergeOutcome::Merged { .. })), "{outcome:?}");
    observe(PullState::Merged).await;
}

pub async fn scm_merge_with_another_head_is_a_conflict(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let (number, other_head) = (kit.plain_pull("moved").await.number, "0123456789".repeat(4));
    let options = MergeOptions::builder().expected_head(other_head).build();
    assert_eq!(failure(scm.merge(&kit.context, number, &options).await), Some(ErrorKind::Conflict));
    assert_eq!(scm.summary(&kit.context, number).await.unwrap().value.state, PullState::Open);
}

pub async fn scm_merge_of_a_conflicting_pull_is_a_conflict(kit: &Harness<'_>) {
    let Some(scm) = kit.scm() else { return };
    let number = kit.pull(PullSeed::builder("conflicting").has_conflicts(true).build()).await.number;
    assert_eq!(failure(scm.merge(&kit.context, number, &MergeOptions::default()).await), Some(ErrorKind::Conflict));
}

pub async fn scm_squash_merge(kit: &Harness<'_>) {
    merge_by(kit, MergeMethod::Squash, Capability::SquashMerge).await;
}

pub async fn scm_rebase_merge(kit: &Harness<'_>) {
    merge_by(kit, MergeMethod::Rebase, Capability::RebaseMerge).await;
}

async fn merge_by(kit: &Harness<'_>, method: MergeMethod, capability: Capability) {
    let Some(scm) = kit.scm() else { return };
    let number = kit.plain_pull("merged").await.number;
    let outcome = scm.merge(&kit.context, number, &MergeOptions::builder().method(method).build()).await;
    let expected = if kit.if_declared(capability, outcome).is_some() { PullState::Merged } else { PullState::Open };
    assert_eq!(scm.summary(&kit.context, number).await.unwrap().value.state, expected);
}
