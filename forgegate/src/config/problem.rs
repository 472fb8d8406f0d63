//! Mistakes in a config, told with their line and without the secrets that people paste in the wrong place.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::Deref;
use std::path::Path;

use forgegate_core::{Error, ErrorKind};
use serde::{Deserialize, Deserializer, Serialize};
use serde_saphyr::{Error as YamlError, Spanned};

/// A value and the line that it was read from; none if it was set in code or is a default.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub(crate) struct At<T> {
    pub(crate) value: T,
    #[serde(skip)]
    line: Option<u64>,
}

impl<T> At<T> {
    /// A mistake in this value.
    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { line: self.line, message: message.into() }
    }

    /// Another value that stems from the same line.
    pub(crate) fn with<U>(&self, value: U) -> At<U> {
        At { value, line: self.line }
    }
}

impl<T> From<T> for At<T> {
    fn from(value: T) -> Self {
        Self { value, line: None }
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self { value, line: Some(referenced.line()) })
    }
}

// As the key of a map, a name is found and ordered by its text alone.
impl Borrow<str> for At<String> {
    fn borrow(&self) -> &str {
        &self.value
    }
}

impl Ord for At<String> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.value.cmp(&other.value)
    }
}

impl PartialOrd for At<String> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for At<String> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl Eq for At<String> {}

/// What is wrong and how to fix it.
#[derive(Debug)]
pub(crate) struct Problem {
    line: Option<u64>,
    message: String,
}

impl Problem {
    /// A mistake that belongs to no line.
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { line: None, message: message.into() }
    }

    /// The error to return, where `path` is the file that lines refer to.
    pub(crate) fn in_file(self, path: Option<&Path>) -> Error {
        let place = match (path, self.line) {
            (Some(path), Some(line)) => format!("{}:{line}: ", path.display()),
            (None, Some(line)) => format!("config line {line}: "),
            (_, None) => String::new(),
        };
        Error::new(ErrorKind::Config, place + &self.message)
    }
}

// The parser's own messages quote the text, so each is put in other words.
impl From<YamlError> for Problem {
    fn from(error: YamlError) -> Self {
        let message = match error.original_error() {
            YamlError::Message { msg, .. } => msg.clone(),
            YamlError::SerdeUnknownField { field, expected, .. } => {
                format!("unknown key {}; the keys here are: {}", shown(field), listed(expected))
            }
            YamlError::SerdeUnknownVariant { variant, expected, .. } => {
                format!("{} is not known here; write one of: {}", shown(variant), listed(expected))
            }
            YamlError::SerdeMissingField { field, .. } => format!("the key `{field}` is missing here; add it"),
            YamlError::DuplicateMappingKey { key, .. } => {
                format!("the key {} appears twice; keep one", shown(key.as_deref().unwrap_or_default()))
            }
            YamlError::SerdeInvalidType { expected, .. } | YamlError::SerdeInvalidValue { expected, .. } => {
                wrong_type(expected)
            }
            YamlError::Unexpected { expected, .. } | YamlError::InvalidScalar { ty: expected, .. } => {
                wrong_type(expected)
            }
            YamlError::MultipleDocuments { .. } => "a second YAML document starts here; keep one".to_owned(),
            YamlError::InvalidUtf8Input | YamlError::IOError { .. } => "this is not UTF-8; save it as that".to_owned(),
            YamlError::Budget { .. } => "the config is too large or too deeply nested; simplify it".to_owned(),
            _ => "this is not valid YAML; check the indentation (spaces, not tabs), quotes and brackets".to_owned(),
        };
        Self { line: Some(error.location().map_or(1, |location| location.line())), message }
    }
}

fn wrong_type(expected: &str) -> String {
    let wanted = match expected {
        _ if expected.contains("mapping") || expected.contains("struct") => {
            "`key: value` pairs, with a plain space after each colon"
        }
        _ if expected.contains("sequence") => "a list, such as [a, b]",
        _ if expected.contains("bool") => "true or false, without quotes",
        _ if expected.contains("nonzero") => "a whole number above 0, without quotes",
        _ if expected.starts_with('u') => "a whole number, without quotes",
        _ => "a single value",
    };
    format!("this value has the wrong type; write {wanted}")
}

/// `name` in quotes if it reads like words, and a stand-in if it could be a secret.
pub(crate) fn shown(name: &str) -> String {
    let is_word = |word: &str| word.len() <= 14 && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let digits = name.bytes().filter(u8::is_ascii_digit).count();
    let humps = name.as_bytes().windows(2).filter(|pair| matches!(pair, [b'a'..=b'z', b'A'..=b'Z'])).count();
    if name.len() <= 48 && digits <= 3 && humps <= 1 && name.split(['_', '-', '.', '/', ' ']).all(is_word) {
        format!("`{name}`")
    } else {
        "(not shown, as it may be a secret)".to_owned()
    }
}

/// `names` with commas between them.
pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
    if names.is_empty() { "(none)".to_owned() } else { names.join(", ") }
}
