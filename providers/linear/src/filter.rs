//! Linear's filters. They travel as variables, so users' text never becomes part of a query.

use forgegate_core::{IssueFilter, IssueState, StateFilter};
use serde_json::{Value, json};

use crate::ids::IssueId;
use crate::wire::STATE_TYPES;

pub(crate) fn team(key: &str) -> Value {
    json!({ "key": { "eq": key } })
}

pub(crate) fn user(name: &str) -> Value {
    json!({ "or": (["displayName", "name", "email"].map(|field| json!({ field: { "eqIgnoreCase": name } }))) })
}

fn label(name: &str) -> Value {
    json!({ "name": { "eqIgnoreCase": name } })
}

/// The labels called `names` that an issue of the team can have: its own, and the workspace's.
pub(crate) fn labels(team_key: &str, names: &[String]) -> Value {
    let names: Vec<Value> = names.iter().map(|name| label(name)).collect();
    json!({ "and": [{ "or": names }, { "or": [{ "team": team(team_key) }, { "team": { "null": true } }] }] })
}

pub(crate) fn issue(id: &IssueId) -> Value {
    match id {
        IssueId::Identifier { team: key, number } => json!({ "team": team(key), "number": { "eq": number } }),
        IssueId::Uuid(id) => json!({ "id": { "eq": id.to_string() } }),
    }
}

pub(crate) fn issues(team_key: &str, filter: &IssueFilter) -> Value {
    let is_finished = |(_, state): &(&str, IssueState)| matches!(state, IssueState::Closed | IssueState::Cancelled);
    let finished: Vec<&str> = STATE_TYPES.into_iter().filter(is_finished).map(|(name, _)| name).collect();
    let state = match filter.state {
        StateFilter::Open => Some(json!({ "state": { "type": { "nin": finished } } })),
        StateFilter::Closed => Some(json!({ "state": { "type": { "in": finished } } })),
        StateFilter::All => None,
    };
    let labels = filter.labels.iter().map(|name| json!({ "labels": { "some": label(name) } }));
    let assignee = filter.assignee.iter().map(|name| json!({ "assignee": user(name) }));
    // `searchIssues` would do too, but is held to 30 calls a minute.
    let words = filter.search.iter().flat_map(|text| text.split_whitespace()).map(|word| {
        json!({ "or": (["title", "description"].map(|field| json!({ field: { "containsIgnoreCase": word } }))) })
    });
    let conditions: Vec<Value> = state.into_iter().chain(labels).chain(assignee).chain(words).collect();
    match conditions.as_slice() {
        [] => json!({ "team": team(team_key) }),
        _ => json!({ "team": team(team_key), "and": conditions }),
    }
}
