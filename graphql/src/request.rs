//! The JSON envelope around a document.

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::error::{Error, within};
use crate::json::Members;
use crate::limits::{MAX_BODY_BYTES, MAX_DEPTH, MAX_VALUES};

/// Longer numbers may lose digits when they are parsed.
const EXACT_DIGITS: usize = 15;

pub(crate) struct Request {
    pub(crate) query: String,
    pub(crate) name: Option<String>,
    pub(crate) variables: Map<String, Value>,
    /// What else may change the answer: other members of the body, and forms that servers read differently.
    pub(crate) extras: Map<String, Value>,
}

impl Request {
    pub(crate) fn from_json(body: &[u8]) -> Result<Self, Error> {
        let has_long_number = survey(body)?;
        let Value::Object(mut extras) = parse(body)? else {
            return Err(Error::invalid("the body is not a JSON object"));
        };
        let written: Members<'_> = serde_json::from_slice(body).map_err(not_json)?;
        if written.0.len() != extras.len() {
            // A server that took the other `query` could run a mutation that we took for a read.
            return Err(Error::invalid("the body repeats a key"));
        }
        let Some(Value::String(query)) = extras.remove("query") else {
            return Err(Error::invalid("the body has no `query` string"));
        };
        let name = match extras.get("operationName") {
            Some(Value::String(name)) if name.is_empty() => None,
            None | Some(Value::Null | Value::String(_)) => {
                extras.remove("operationName").as_ref().and_then(Value::as_str).map(str::to_owned)
            }
            Some(_) => return Err(Error::invalid("`operationName` is not a string")),
        };
        let variables = match extras.get("variables") {
            // Older clients send the object inside a string.
            Some(Value::String(text)) if text.trim().is_empty() => Value::Null,
            Some(Value::String(text)) => survey(text.as_bytes()).and_then(|_| parse(text.as_bytes()))?,
            _ => extras.remove("variables").unwrap_or_default(),
        };
        let variables = match variables {
            Value::Object(variables) => variables,
            Value::Null => Map::new(),
            _ => return Err(Error::invalid("`variables` is not an object")),
        };
        if has_long_number && variables.values().chain(extras.values()).any(has_float) {
            // Only the text tells such numbers apart. The key `query` is free, so no real member can pose as this.
            let texts =
                written.0.iter().filter(|(key, _)| key != "query").map(|(key, value)| [key, RawValue::get(value)]);
            extras.insert("query".to_owned(), texts.flatten().collect());
        }
        Ok(Self { query, name, variables, extras })
    }
}

fn parse(text: &[u8]) -> Result<Value, Error> {
    serde_json::from_slice(text).map_err(not_json)
}

fn not_json(error: serde_json::Error) -> Error {
    Error::invalid(format!("not JSON: {error}"))
}

fn has_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(members) => members.values().any(has_float),
        other => other.is_f64(),
    }
}

/// Checks the limits before anything is allocated, since a parsed value is far larger than its text.
/// Returns whether some number has more than [`EXACT_DIGITS`].
fn survey(json: &[u8]) -> Result<bool, Error> {
    within(json.len(), MAX_BODY_BYTES, "bytes of JSON")?;
    let (mut depth, mut values, mut digits, mut has_long_number) = (0_usize, 1, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                    bytes.next();
                }
            }
            b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        digits = if matches!(byte, b'0'..=b'9' | b'.') { digits + 1 } else { 0 };
        has_long_number |= digits > EXACT_DIGITS;
        within(depth, MAX_DEPTH, "levels of JSON nesting")?;
        within(values, MAX_VALUES, "JSON values")?;
    }
    Ok(has_long_number)
}

/// Checks the nesting of variables that were never text, before anything else recurses into them.
pub(crate) fn check_depth(value: &Value, depth: usize) -> Result<(), Error> {
    within(depth, MAX_DEPTH, "levels of JSON nesting")?;
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| check_depth(item, depth + 1)),
        Value::Object(members) => members.values().try_for_each(|member| check_depth(member, depth + 1)),
        _ => Ok(()),
    }
}
