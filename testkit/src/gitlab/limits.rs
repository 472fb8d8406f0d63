//! The general throttle, which headers describe, and the limits of single features, which they do not.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::json;

use super::world::User;
use crate::{Answer, Call, FixedWindow};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Limits {
    throttle: Option<(u64, Duration)>,
    notes_per_minute: u64,
    /// Callers with no valid token count together.
    general: HashMap<Option<User>, FixedWindow>,
    features: HashMap<(User, &'static str), FixedWindow>,
}

impl Default for Limits {
    fn default() -> Self {
        let (general, features) = Default::default();
        Self { throttle: Some((2000, MINUTE)), notes_per_minute: 60, general, features }
    }
}

impl Limits {
    pub(super) fn set_throttle(&mut self, throttle: Option<(u64, Duration)>) {
        self.throttle = throttle.map(|(limit, period)| (limit, period.max(Duration::from_secs(1))));
        self.general.clear();
    }

    pub(super) fn set_notes_per_minute(&mut self, limit: u64) {
        self.notes_per_minute = limit;
        self.features.clear();
    }

    /// The user's window, and its start. Windows are aligned to multiples of the period since 1970.
    fn window(&mut self, now: DateTime<Utc>, user: Option<User>) -> Option<(&mut FixedWindow, DateTime<Utc>)> {
        let (limit, period) = self.throttle?;
        let start = now.timestamp() - now.timestamp().rem_euclid(period.as_secs().try_into().ok()?);
        let window = self.general.entry(user).or_insert_with(|| FixedWindow::new(limit, period));
        Some((window, DateTime::from_timestamp(start, 0)?))
    }

    pub(super) fn exhaust(&mut self, now: DateTime<Utc>, user: User) -> bool {
        self.window(now, Some(user)).map(|(window, start)| window.set_remaining(start, 0)).is_some()
    }

    /// Counts a request, whatever its fate, and gives the throttle's refusal if it is one too many.
    pub(super) fn count(&mut self, now: DateTime<Utc>, user: Option<User>) -> Option<Answer> {
        let (window, start) = self.window(now, user)?;
        window.spend(start, 1);
        let refusal = || Answer::text(429, "Retry later\n").with_header("retry-after", window.seconds_to_reset(now));
        (window.used(now) > window.limit()).then(refusal)
    }

    pub(super) fn describe(&mut self, answer: Answer, now: DateTime<Utc>, user: Option<User>) -> Answer {
        let period = self.throttle.map_or(MINUTE, |(_, period)| period);
        let Some((window, _)) = self.window(now, user) else { return answer };
        let name = if user.is_some() { "throttle_authenticated_api" } else { "throttle_unauthenticated_api" };
        let is_named = answer.response.headers.contains_key("ratelimit-name");
        if is_named { answer } else { answer.with_header("ratelimit-name", name) }
            .with_header("ratelimit-limit", window.limit().saturating_mul(60).div_ceil(period.as_secs()))
            .with_header("ratelimit-observed", window.used(now))
            .with_header("ratelimit-remaining", window.remaining(now))
            .with_header("ratelimit-reset", window.reset_at(now).timestamp())
    }

    pub(super) fn refuse_feature(&mut self, call: &Call, route: &[&str], user: User) -> Option<Answer> {
        let (name, limit) = match (call.method.as_str(), route) {
            ("POST", [.., "notes"]) => ("notes_create", self.notes_per_minute),
            ("POST", ["projects", _, "issues"]) => ("issues_create", 200),
            ("GET", ["projects", _]) => ("project_api", 400),
            _ => return None,
        };
        let window = self.features.entry((user, name)).or_insert_with(|| FixedWindow::new(limit, MINUTE));
        let body =
            json!({ "message": { "error": "This endpoint has been requested too many times. Try again later." } });
        let refusal = || Answer::json(429, &body).with_header("retry-after", 60).with_header("ratelimit-name", name);
        (!window.try_spend(call.now, 1)).then(refusal)
    }
}
