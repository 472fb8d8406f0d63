//! What a write through the gateway outdates.

use forgegate_core::transport::Request;
use forgegate_core::{Context, ErrorKind};
use forgegate_testkit::linear::READ_ONLY_TOKEN;

use crate::rig::{Rig, graphql, title_of};

pub(crate) const TEAM_UUID: &str = "00000000-0000-4000-8000-000000000000";
pub(crate) const UUID_OF_1: &str = "00000000-0000-4000-8000-00000000000c";

pub(crate) fn reads() -> [(&'static str, Request); 7] {
    let list = |key| {
        format!(r#"{{ issues(filter: {{ team: {{ key: {{ eq: "{key}" }} }} }}) {{ nodes {{ id identifier }} }} }}"#)
    };
    [
        ("teams", graphql("{ teams { nodes { id key } } }")),
        ("ENG", graphql(&list("ENG"))),
        ("OPS", graphql(&list("OPS"))),
        ("all", graphql("{ issues { nodes { title } } }")),
        ("ENG-1", title_of("eng-1")),
        ("ENG-1 by UUID", title_of(UUID_OF_1)),
        ("ENG-2", title_of("ENG-2")),
    ]
}

/// The names of the [`reads`] that `change` outdates for another credential.
pub(crate) async fn outdated_by(change: impl AsyncFnOnce(&Rig)) -> Vec<&'static str> {
    let (rig, mut outdated) = (Rig::with_issues(2), Vec::new());
    let as_bob = |(name, mut read): (&'static str, Request)| {
        read.headers.insert("authorization", format!("Bearer {READ_ONLY_TOKEN}").parse().unwrap());
        (name, read)
    };
    for (name, read) in reads().map(as_bob) {
        assert_eq!(rig.relay(read).await.unwrap().status, 200, "{name}");
    }
    change(&rig).await;
    for (name, read) in reads().map(as_bob) {
        outdated.extend((!rig.is_cached(read).await).then_some(name));
    }
    outdated
}

async fn outdated_by_mutation(field: &str) -> Vec<&'static str> {
    outdated_by(async |rig| drop(rig.data(&format!("mutation {{ {field} {{ success }} }}")).await)).await
}

#[tokio::test(start_paused = true)]
async fn a_write_outdates_its_issue_by_either_id_and_its_teams_lists() {
    for id in ["ENG-1", UUID_OF_1] {
        let update = format!(r#"issueUpdate(id: "{id}", input: {{ title: "New" }})"#);
        let comment = format!(r#"commentCreate(input: {{ issueId: "{id}", body: "Hi" }})"#);
        for write in [update, comment] {
            assert_eq!(outdated_by_mutation(&write).await, ["ENG", "all", "ENG-1", "ENG-1 by UUID"], "{write}");
        }
    }
    let create = format!(r#"issueCreate(input: {{ teamId: "{TEAM_UUID}", title: "New" }})"#);
    assert_eq!(outdated_by_mutation(&create).await, ["ENG", "all"]);
}

#[tokio::test(start_paused = true)]
async fn a_move_or_an_unknown_write_outdates_everything() {
    for write in [r#"issueUpdate(id: "ENG-1", input: { teamId: "other" })"#, r#"issueLabelDelete(id: "x")"#] {
        assert_eq!(outdated_by_mutation(write).await, reads().map(|(name, _)| name), "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_issue_that_was_not_found_is_found_once_it_is_created() {
    let (rig, context) = (Rig::with_issues(0), Context::default());
    rig.data("{ teams { nodes { id key } } }").await;
    assert_eq!(rig.tracker().issue(&context, "1").await.unwrap_err().kind(), ErrorKind::NotFound);
    rig.data(&format!(r#"mutation {{ issueCreate(input: {{ teamId: "{TEAM_UUID}", title: "New" }}) {{ success }} }}"#))
        .await;
    assert_eq!(rig.tracker().issue(&context, "1").await.unwrap().value.title, "New");
}
