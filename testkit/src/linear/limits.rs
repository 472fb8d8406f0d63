//! Each user's two leaky buckets, and the limit on searches.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use forgegate_core::TimeExt;
use forgegate_graphql::Operation;
use serde_json::json;

use super::Fault;
use crate::{Answer, FixedWindow};

const HOUR: Duration = Duration::from_secs(3600);
const SEARCH: &str = "searchIssues";

#[derive(Debug)]
pub(super) struct Limits {
    fresh: Account,
    accounts: HashMap<&'static str, Account>,
}

#[derive(Debug, Clone)]
struct Account {
    requests: Bucket,
    points: Bucket,
    searches: FixedWindow,
}

#[derive(Debug, Clone)]
struct Bucket {
    limit: u64,
    level: f64,
    filled_at: DateTime<Utc>,
}

impl Bucket {
    fn full(limit: u64) -> Self {
        Self { limit, level: limit as f64, filled_at: DateTime::UNIX_EPOCH }
    }

    fn refill(&mut self, now: DateTime<Utc>) {
        let gained = now.since(self.filled_at).as_secs_f64() * self.limit as f64 / HOUR.as_secs_f64();
        (self.level, self.filled_at) = ((self.level + gained).min(self.limit as f64), now);
    }

    fn remaining(&self) -> u64 {
        // Rounding errors must not hold back a token that is due.
        (self.level + 1e-6) as u64
    }

    fn refusal(&self, requested: u64, unit: &str) -> Option<Answer> {
        let (limit, remaining) = (self.limit, self.remaining());
        let result = json!({
            "allowed": false, "requested": requested, "remaining": remaining, "duration": HOUR.as_millis(), "limit": limit,
        });
        let fault = rate_limited(&format!("Only {limit} {unit} are allowed per 1 hour."));
        (remaining < requested)
            .then(|| Fault { meta: json!({ "rateLimitResult": result }).into(), ..fault }.answer(400).refusing())
    }
}

fn rate_limited(words: &str) -> Fault {
    Fault::new("ratelimited", "RATELIMITED", format!("Rate limit exceeded. {words}"))
}

impl Default for Limits {
    fn default() -> Self {
        Self::new(2500, 3_000_000)
    }
}

impl Limits {
    pub(super) fn new(requests: u64, points: u64) -> Self {
        let searches = FixedWindow::new(30, Duration::from_secs(60));
        let fresh = Account { requests: Bucket::full(requests), points: Bucket::full(points), searches };
        Self { fresh, accounts: HashMap::new() }
    }

    fn account(&mut self, now: DateTime<Utc>, user: &'static str) -> &mut Account {
        let account = self.accounts.entry(user).or_insert_with(|| self.fresh.clone());
        account.requests.refill(now);
        account.points.refill(now);
        account
    }

    pub(super) fn exhaust(&mut self, now: DateTime<Utc>, user: &'static str) {
        let account = self.account(now, user);
        (account.requests.level, account.points.level) = (0.0, 0.0);
    }

    /// Charges a request, or gives its refusal.
    pub(super) fn charge(
        &mut self,
        now: DateTime<Utc>,
        user: &'static str,
        operation: &Operation,
        points: u64,
    ) -> Option<Answer> {
        let account = self.account(now, user);
        let refusal =
            account.requests.refusal(1, "requests").or_else(|| account.points.refusal(points, "complexity points"));
        if refusal.is_some() {
            return refusal;
        }
        let searches = operation.fields().iter().filter(|root| root.name() == SEARCH).count() as u64;
        if searches > 0 && !account.searches.try_spend(now, searches) {
            let refusal = rate_limited("Too many searches.")
                .answer(400)
                .with_header("x-ratelimit-endpoint-name", SEARCH)
                .with_header("x-ratelimit-endpoint-requests-limit", account.searches.limit())
                .with_header("x-ratelimit-endpoint-requests-remaining", 0)
                .with_header("x-ratelimit-endpoint-requests-reset", account.searches.reset_at(now).timestamp_millis());
            return Some(refusal.refusing());
        }
        account.requests.level -= 1.0;
        account.points.level -= points as f64;
        None
    }

    /// The reset is always an hour away, however full the buckets are.
    pub(super) fn describe(&mut self, answer: Answer, now: DateTime<Utc>, user: &'static str) -> Answer {
        let (Account { requests, points, .. }, reset) = (self.account(now, user), now.plus(HOUR).timestamp_millis());
        answer
            .with_header("x-ratelimit-requests-limit", requests.limit)
            .with_header("x-ratelimit-requests-remaining", requests.remaining())
            .with_header("x-ratelimit-requests-reset", reset)
            .with_header("x-ratelimit-complexity-limit", points.limit)
            .with_header("x-ratelimit-complexity-remaining", points.remaining())
            .with_header("x-ratelimit-complexity-reset", reset)
    }
}
