use forgegate_core::transport::HeaderMap;
use forgegate_core::{Error, ErrorKind, Result};
use serde_json::Value;

use super::{METADATA, PREFER, items};

/// Whether a request has `Prefer: respond-async`, and so lets its write be queued.
pub fn prefers_async(headers: &HeaderMap) -> bool {
    items(headers, PREFER).any(|(name, _)| name.eq_ignore_ascii_case("respond-async"))
}

/// The JSON in `Forgegate-Metadata`; null if there is none.
///
/// # Errors
/// [`ErrorKind::InvalidInput`] if it is not JSON.
pub fn read_metadata(headers: &HeaderMap) -> Result<Value> {
    headers.get(METADATA).map_or(Ok(Value::Null), |json| {
        serde_json::from_slice(json.as_bytes())
            .map_err(|error| Error::new(ErrorKind::InvalidInput, format!("{METADATA} is not JSON: {error}")))
    })
}
