//! The events for failed checks.

use forgegate_core::{Branch, Check, CheckStatus, Event, EventKind, Listing, PullRequest, Trust};

/// The first check that fails CI. A cancelled one does not: a newer push usually caused it.
pub(crate) fn first_failure(checks: &Listing<Check>) -> Option<&Check> {
    checks.items.iter().find(|check| check.status == CheckStatus::Failed && !check.may_fail)
}

/// Some providers give only 12 characters of a hash.
pub(crate) fn is_same_commit(one: &str, other: &str) -> bool {
    let short = |sha: &str| sha.get(..12).unwrap_or(sha).to_ascii_lowercase();
    short(one) == short(other)
}

pub(crate) fn pull_failed(repository: &str, pull: &PullRequest, check: &Check) -> Event {
    let mut event = Event::of_pull(EventKind::PrCiFailed, repository, pull);
    event.check = Some(check.clone());
    event
}

pub(crate) fn default_branch_failed(repository: &str, branch: &Branch, check: &Check) -> Event {
    Event::builder()
        .kind(EventKind::DefaultBranchCiFailed)
        .repository(repository)
        .commit(&branch.head_sha)
        .branch(&branch.name)
        .maybe_url(check.url.clone())
        .check(check.clone())
        .trust(Trust::Writer)
        .build()
}
