//! The tags that reads and writes must spell alike.

use forgegate_core::provider::{Subject, Tag};

/// The id under which a repository's number is learned. Node ids hold no colon, so the two cannot collide.
pub(crate) fn repository_id(number: u64) -> String {
    format!("repository:{number}")
}

/// The id of a comment in `collection`. Those under `issues` and under `pulls` are numbered apart.
pub(crate) fn comment_id(collection: &str, number: u64) -> String {
    format!("{collection}-comment:{number}")
}

/// The tag of the commit `reference`, if that is a hash long enough to be matched with the full one.
pub(crate) fn commit(repository: &Subject, reference: &str) -> Option<Tag> {
    (reference.len() >= 12 && reference.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| repository.commit(reference))
}

/// The tag of a read that shows checks without naming their commit, as that of `gh pr checks` does.
pub(crate) fn unnamed_commit(repository: &Subject) -> Tag {
    repository.unnamed_commit()
}

/// What a read depends on when it shows the checks of `head`.
pub(crate) fn head_commit(repository: &Subject, head: Option<&str>) -> Tag {
    head.and_then(|sha| commit(repository, sha)).unwrap_or_else(|| unnamed_commit(repository))
}

/// What a read depends on when it compares a pull request with its base. With no `name`, that is the default branch.
pub(crate) fn base_branch(repository: &Subject, name: Option<&str>) -> Tag {
    repository.item(format_args!("base:{}", name.unwrap_or_default()))
}

/// What a change to the checks of `reference` outdates.
pub(crate) fn checks_changed(repository: &Subject, reference: &str) -> Vec<Tag> {
    match commit(repository, reference) {
        Some(commit) => vec![commit, unnamed_commit(repository)],
        None => vec![repository.whole()],
    }
}
