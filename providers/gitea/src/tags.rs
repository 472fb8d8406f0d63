use forgegate_core::provider::{Subject, Tag};

/// A branch, on which the pull requests from and into it depend.
pub(crate) fn branch(repository: &Subject, name: &str) -> Tag {
    repository.item(format_args!("branch:{name}"))
}
