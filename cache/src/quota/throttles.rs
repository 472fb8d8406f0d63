//! The limits that no header reports, kept by counting.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use forgegate_core::Priority;
use forgegate_core::provider::{Charge, Throttle};

use super::sliding::SlidingSum;

const MOST_COUNTERS: usize = 8192;
/// The most of a response time that is put down to the network rather than to the provider's work.
const LONGEST_ROUND_TRIP: Duration = Duration::from_millis(250);

/// The counters of one account.
#[derive(Debug, Default)]
pub(super) struct Throttles {
    counters: HashMap<(&'static str, Option<String>), SlidingSum>,
    fastest_reply: Option<Duration>,
}

impl Throttles {
    /// When `charge` fits under `throttle`; `None` if it does now. Only writes may use the last twentieth.
    pub(super) fn fits_at(
        &self,
        throttle: &Throttle,
        charge: &Charge,
        priority: Priority,
        now: DateTime<Utc>,
    ) -> Option<DateTime<Utc>> {
        let (most, amount) = match throttle.is_response_time {
            true => (throttle.most.saturating_mul(1000), 1),
            false => (throttle.most, charge.amount),
        };
        let most = if priority == Priority::Write { most } else { most - most / 20 };
        self.counters.get(&(charge.throttle, charge.key.clone()))?.falls_to(most.saturating_sub(amount), now)
    }

    /// Counts a request that is leaving.
    pub(super) fn count(&mut self, throttle: &Throttle, charge: &Charge, now: DateTime<Utc>) {
        if !throttle.is_response_time {
            self.add(throttle, charge, charge.amount, now);
        }
    }

    /// Counts the time that a reply took, less the round trip, taken to be the fastest reply seen.
    pub(super) fn count_time(&mut self, throttle: &Throttle, charge: &Charge, took: Duration, now: DateTime<Utc>) {
        if throttle.is_response_time {
            let round_trip = *self.fastest_reply.insert(self.fastest_reply.unwrap_or(LONGEST_ROUND_TRIP).min(took));
            self.add(throttle, charge, u64::try_from((took - round_trip).as_millis()).unwrap_or(u64::MAX), now);
        }
    }

    fn add(&mut self, throttle: &Throttle, charge: &Charge, amount: u64, now: DateTime<Utc>) {
        let key = (charge.throttle, charge.key.clone());
        if self.counters.len() >= MOST_COUNTERS && !self.counters.contains_key(&key) {
            // The lighter half is furthest from its limit, so it is the safest to forget.
            let mut totals: Vec<u64> = self.counters.values().map(|sum| sum.total(now)).collect();
            let median = *totals.select_nth_unstable(MOST_COUNTERS / 2).1;
            self.counters.retain(|(_, key), sum| key.is_none() || sum.total(now) > median);
        }
        // The provider counts arrivals, which bunch up on the way, so we count a little longer.
        let span =
            throttle.per.saturating_add((throttle.per / 50).clamp(Duration::from_millis(100), Duration::from_secs(2)));
        self.counters.entry(key).or_insert_with(|| SlidingSum::new(span)).add(amount, now);
    }
}
