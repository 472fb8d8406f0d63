//! The rolling hourly limit, and the three things that replies may say of it.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use chrono::{DateTime, Utc};
use forgegate_core::TimeExt;

use crate::Answer;

const HOUR: Duration = Duration::from_secs(3600);

/// What replies say of the limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum QuotaHeaders {
    /// Nothing, not even on a 429, as for a user's credential.
    #[default]
    None,
    /// The limit, and whether less than a fifth is left, as for an access token.
    NearLimit,
    /// The limit as a list, what is left, and the seconds until a call comes back.
    Countdown,
}

#[derive(Debug)]
pub(super) struct Limits {
    pub(super) hourly: usize,
    pub(super) headers: QuotaHeaders,
    /// The times of each token's calls in the last hour, oldest first.
    calls: HashMap<&'static str, VecDeque<DateTime<Utc>>>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { hourly: 1000, headers: QuotaHeaders::default(), calls: HashMap::new() }
    }
}

impl Limits {
    pub(super) fn exhaust(&mut self, token: &'static str, now: DateTime<Utc>) {
        self.calls.insert(token, vec![now; self.hourly].into());
    }

    pub(super) fn forget(&mut self, token: &'static str) {
        self.calls.remove(token);
    }

    /// Refuses a call, or counts it and lets `serve` answer. A 304 counts too.
    pub(super) fn meter(&mut self, token: &'static str, now: DateTime<Utc>, serve: impl FnOnce() -> Answer) -> Answer {
        let (limit, calls) = (self.hourly, self.calls.entry(token).or_default());
        while calls.pop_front_if(|time| now.since(*time) >= HOUR).is_some() {}
        let answer = if calls.len() < limit {
            calls.push_back(now);
            serve().with_cost(1)
        } else {
            Answer::text(429, "Rate limit for this resource has been exceeded").with_header("etag", "\"refusal\"")
        };
        let left = limit.saturating_sub(calls.len());
        let reset = calls.front().map_or(HOUR, |oldest| oldest.plus(HOUR).since(now));
        match self.headers {
            QuotaHeaders::None => answer,
            QuotaHeaders::NearLimit => answer
                .with_header("x-ratelimit-limit", limit)
                .with_header("x-ratelimit-resource", "api")
                .with_header("x-ratelimit-nearlimit", left < limit / 5),
            QuotaHeaders::Countdown => answer
                .with_header("x-ratelimit-limit", format!("{limit}, {limit};w=3600"))
                .with_header("x-ratelimit-remaining", left)
                .with_header("x-ratelimit-reset", reset.as_secs_f64().ceil()),
        }
    }
}
