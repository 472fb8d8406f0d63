//! Which cached reads a write outdates, across REST and GraphQL.

use forgegate_core::Source;

use crate::rig::Rig;

const CHECKS: &str = "commits(last: 1) { nodes { commit { statusCheckRollup { state } } } }";

/// Named reads, where `HEAD_1` is the head of pull request 1. Those that teach ids come before those that use them.
const READS: &[(&str, &str)] = &[
    ("viewer", "{ viewer { login } }"),
    ("settings", "{ ~ { id databaseId description } }"),
    ("pull", "GET ~/pulls/1"),
    ("pull-query", "{ ~ { pullRequest(number: 1) { id headRefOid baseRefName mergeable CHECKS } } }"),
    ("pull-node", r#"{ node(id: "PR_5001000001") { ... on PullRequest { CHECKS } } }"#),
    ("other-mergeable", "{ ~ { pullRequest(number: 3) { mergeable } } }"),
    ("runs", "GET ~/commits/HEAD_1/check-runs"),
    ("other-pull", "{ ~ { pullRequest(number: 2) { id headRefOid CHECKS } } }"),
    ("issue", "GET /repositories/5001/issues/9"),
    ("issue-comments", "GET ~/issues/9/comments"),
    ("issue-query", "{ ~ { issue(number: 9) { id title } } }"),
    ("list", "GET ~/issues"),
    ("list-query", "{ ~ { pullRequests(first: 5) { nodes { title } } } }"),
    ("search", "GET /search/issues?q=export"),
    ("other-repo", "GET /repos/octo/secret/issues/2"),
];

pub(crate) const LISTS: &str = "list list-query search";

pub(crate) fn fill_in(rig: &Rig, text: &str) -> String {
    let head = rig.github.state().world.item("octo/app", 1).unwrap().pull.as_ref().unwrap().head.sha.clone();
    text.replace("CHECKS", CHECKS).replace("HEAD_1", &head)
}

/// The names of the reads that the cache no longer answers after `change`.
pub(crate) async fn outdated_by(change: impl AsyncFnOnce(&Rig)) -> String {
    let rig = Rig::new();
    let misses = async || {
        let mut names = Vec::new();
        for (name, read) in READS {
            let reply = rig.send(&fill_in(&rig, read)).await;
            assert_eq!(reply.status, 200, "{name}");
            names.extend((reply.freshness.unwrap().source != Source::Cache).then_some(*name));
        }
        names.join(" ")
    };
    misses().await;
    assert_eq!(misses().await, "");
    change(&rig).await;
    misses().await
}

async fn outdated(write: &str) -> String {
    outdated_by(async |rig| drop(rig.send(&fill_in(rig, write)).await)).await
}

fn all_but(kept: &[&str]) -> String {
    READS.iter().map(|(name, _)| *name).filter(|name| !kept.contains(name)).collect::<Vec<_>>().join(" ")
}

#[tokio::test(start_paused = true)]
async fn a_write_to_an_issue_outdates_it_however_either_is_spelled() {
    for write in [
        r#"POST /repos/OCTO/App/issues/9/comments {"body": "Hi"}"#,
        r#"PATCH /repositories/5001/issues/9 {"title": "New"}"#,
        r#"PATCH ~/issues/comments/5001000009000000 {"body": "Edited"}"#,
        r#"mutation { closeIssue(input: {issueId: "I_5001000009"}) { issue { id } } }"#,
    ] {
        assert_eq!(outdated(write).await, format!("issue issue-comments issue-query {LISTS}"), "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_to_a_pull_outdates_it_and_no_other() {
    for write in [
        r#"POST ~/issues/1/comments {"body": "Hi"}"#,
        r#"mutation { addPullRequestReview(input: {pullRequestId: "PR_5001000001"}) { clientMutationId } }"#,
    ] {
        assert_eq!(outdated(write).await, format!("pull pull-query pull-node {LISTS}"), "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_check_outdates_its_commit_and_the_pulls_on_it() {
    for write in [r#"POST ~/statuses/HEAD_1 {"state": "failure"}"#, r#"POST ~/check-runs {"head_sha": "HEAD_1"}"#] {
        assert_eq!(outdated(write).await, format!("pull pull-query pull-node runs {LISTS}"), "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_issue_outdates_only_the_lists() {
    for write in [
        r#"POST ~/issues {"title": "New"}"#,
        r#"mutation { createIssue(input: {repositoryId: "R_5001", title: "New"}) { issue { id } } }"#,
    ] {
        assert_eq!(outdated(write).await, LISTS, "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_merge_or_an_unknown_write_outdates_its_whole_repository() {
    for write in [
        "PUT ~/pulls/1/merge {}",
        "POST ~/something/new",
        r#"mutation { mergePullRequest(input: {pullRequestId: "PR_5001000001"}) { clientMutationId } }"#,
    ] {
        assert_eq!(outdated(write).await, all_but(&["viewer", "other-repo"]), "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_to_an_unknown_id_outdates_everything_and_a_malformed_query_nothing() {
    let write = r#"mutation { closeIssue(input: {issueId: "I_5002000999"}) { issue { id } } }"#;
    assert_eq!(outdated(write).await, all_but(&[]));
    assert_eq!(outdated("{ not closed").await, "");
}
