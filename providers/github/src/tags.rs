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

/// What a read depends on when it shows the checks of `head`.
pub(crate) fn head_commit(repository: &Subject, head: Option<&str>) -> Tag {
    head.and_then(|sha| commit(repository, sha)).unwrap_or_else(|| repository.unnamed_commit())
}

/// What a change to the checks of `reference` outdates.
pub(crate) fn checks_changed(repository: &Subject, reference: &str) -> Tag {
    commit(repository, reference).unwrap_or_else(|| repository.whole())
}
