//! Counts and times as columns hold them, without overflow. Times are milliseconds since 1970.

use std::time::Duration;

use chrono::{DateTime, Utc};

/// `number`, or the greatest that a column holds.
pub(crate) fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(crate) fn earlier(now: DateTime<Utc>, by: Duration) -> i64 {
    now.timestamp_millis().saturating_sub(signed(by.as_millis()))
}

pub(crate) fn later(now: DateTime<Utc>, by: Duration) -> i64 {
    now.timestamp_millis().saturating_add(signed(by.as_millis()))
}
