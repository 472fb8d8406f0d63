//! The names by which writes keep their order. The library and the proxy give one item one name.

use forgegate_core::provider::{Part, Subject, Tag};
use forgegate_core::transport::Request;

use crate::Upstream;

/// Such as `octo/app`, or `octo/app#7` for an `item` whose key ends in 7.
///
/// An issue and a merge request of one number thus share a name, which costs only some needless waiting.
pub(super) fn named(repository: &str, item: Option<&str>) -> String {
    let repository = repository.to_ascii_lowercase();
    let Some(key) = item.map(str::trim) else { return repository };
    let number = key.rsplit(|c: char| !c.is_ascii_digit()).next().and_then(|digits| digits.parse::<u64>().ok());
    format!("{repository}#{}", number.map_or_else(|| key.to_ascii_lowercase(), |number| number.to_string()))
}

/// The target of a client's `request`, which its dialect has tagged as `tag`.
pub(super) fn of_request(upstream: &Upstream, request: &Request, tag: Option<Tag>) -> String {
    let tag = tag.map(|tag| upstream.engine().and_then(|engine| engine.resolve(&tag)).unwrap_or(tag));
    match tag.as_ref().map(|tag| (&tag.subject, &tag.part)) {
        Some((Subject::Name(name) | Subject::Id(name), Part::Item(key))) => named(name, Some(key)),
        Some((Subject::Name(name) | Subject::Id(name), _)) => named(name, None),
        _ => request.url.path().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_item_has_one_name() {
        for key in ["42", "#42", "!42", "ENG-42", " 042 "] {
            assert_eq!(named("Eng", Some(key)), "eng#42");
        }
    }
}
