use bon::Builder;
use serde::{Deserialize, Serialize};

use crate::Listing;

/// One CI job or commit status on the head of a pull request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct Check {
    /// The name that people see.
    pub name: String,
    /// How it stands.
    pub status: CheckStatus,
    /// The provider's id, where it keeps a log for the check.
    pub id: Option<String>,
    /// The page with the details. Whoever reported the check chose it.
    pub url: Option<String>,
    /// Whether the pipeline lets it fail.
    #[builder(default)]
    pub may_fail: bool,
}

/// A branch, with the checks on its newest commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct Branch {
    /// Its name.
    pub name: String,
    /// Its newest commit.
    pub head_sha: String,
    /// The CI jobs and commit statuses on that commit.
    pub checks: Listing<Check>,
}

/// How a check stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckStatus {
    /// Not started.
    Pending,
    /// Started and not finished.
    Running,
    /// Finished well.
    Passed,
    /// Failed, timed out, or needs a person to act.
    Failed,
    /// Stopped before it finished.
    Cancelled,
    /// Not run, or finished with no verdict.
    Skipped,
    /// A state that Forgegate does not know. It never counts as passing.
    Unknown,
}

/// The checks of a pull request, taken together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CiState {
    /// Every check passed, was skipped, or may fail.
    Passing,
    /// A check failed or was cancelled.
    Failing,
    /// None failed, and some have not finished.
    Pending,
    /// There are no checks.
    None,
    /// None is known to have failed, but the list is cut off or holds an unknown state.
    Unknown,
}

/// The overall state of CI, with counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CiSummary {
    /// The overall state.
    pub state: CiState,
    /// How many checks there are.
    pub total: usize,
    /// How many passed.
    pub passed: usize,
    /// How many failed or were cancelled, leaving out those that may fail.
    pub failed: usize,
    /// How many have not finished, leaving out those that may fail.
    pub pending: usize,
}

impl CiSummary {
    /// Sums up `checks`.
    pub fn of(checks: &Listing<Check>) -> Self {
        use CheckStatus::*;
        let binding = |statuses: &[CheckStatus]| {
            checks.items.iter().filter(|check| !check.may_fail && statuses.contains(&check.status)).count()
        };
        let (failed, pending) = (binding(&[Failed, Cancelled]), binding(&[Pending, Running]));
        let state = if failed > 0 {
            CiState::Failing
        } else if pending > 0 {
            CiState::Pending
        } else if checks.is_truncated || binding(&[Unknown]) > 0 {
            CiState::Unknown
        } else if checks.items.is_empty() {
            CiState::None
        } else {
            CiState::Passing
        };
        let passed = checks.items.iter().filter(|check| check.status == Passed).count();
        Self { state, total: checks.items.len(), passed, failed, pending }
    }
}

/// The log of a check. A long one keeps its end, where the failure is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CheckLog {
    /// The text.
    pub text: String,
    /// Whether the beginning was dropped.
    pub is_truncated: bool,
}

impl CheckLog {
    /// A log of `text`, whose beginning is missing if `is_truncated`.
    pub fn new(text: impl Into<String>, is_truncated: bool) -> Self {
        Self { text: text.into(), is_truncated }
    }
}

#[cfg(test)]
mod tests {
    use super::CheckStatus::*;
    use super::*;

    fn state(statuses: &[CheckStatus], is_truncated: bool) -> CiState {
        let checks = statuses.iter().map(|&status| Check::builder().name("test").status(status).build()).collect();
        CiSummary::of(&Listing::new(checks, is_truncated)).state
    }

    #[test]
    fn only_a_whole_list_of_known_good_checks_is_passing() {
        assert_eq!(state(&[Passed, Skipped], false), CiState::Passing);
        assert_eq!(state(&[Passed], true), CiState::Unknown);
        assert_eq!(state(&[Passed, Unknown], false), CiState::Unknown);
        assert_eq!(state(&[Passed, Running], false), CiState::Pending);
        assert_eq!(state(&[Running, Cancelled], false), CiState::Failing);
        assert_eq!(state(&[], false), CiState::None);
    }

    #[test]
    fn a_check_that_may_fail_does_not_fail_ci() {
        let lint = Check::builder().name("lint").status(Failed).may_fail(true).build();
        assert_eq!(CiSummary::of(&vec![lint].into()).state, CiState::Passing);
    }
}
