use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};
use forgegate_core::TimeExt;

/// A budget that comes back all at once. A window opens with the first spending after the last one ended.
#[derive(Debug, Clone)]
pub struct FixedWindow {
    limit: u64,
    length: Duration,
    used: u64,
    ends_at: DateTime<Utc>,
}

impl FixedWindow {
    /// `limit` per `length`.
    pub fn new(limit: u64, length: Duration) -> Self {
        Self { limit, length, used: 0, ends_at: DateTime::<Utc>::MIN_UTC }
    }

    /// What one window allows.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// What the window has spent, which [`FixedWindow::spend`] can take past the limit.
    pub fn used(&self, now: DateTime<Utc>) -> u64 {
        if now < self.ends_at { self.used } else { 0 }
    }

    /// What is left.
    pub fn remaining(&self, now: DateTime<Utc>) -> u64 {
        self.limit.saturating_sub(self.used(now))
    }

    /// When the window ends, or would if it opened now. Windows open on whole seconds, as headers state them.
    pub fn reset_at(&self, now: DateTime<Utc>) -> DateTime<Utc> {
        if now < self.ends_at { self.ends_at } else { now.trunc_subsecs(0).plus(self.length) }
    }

    /// The seconds until the reset, rounded up, for `Retry-After`.
    pub fn seconds_to_reset(&self, now: DateTime<Utc>) -> u64 {
        self.reset_at(now).since(now).as_secs_f64().ceil() as u64
    }

    /// Spends `amount`, whether or not it is there.
    pub fn spend(&mut self, now: DateTime<Utc>, amount: u64) {
        (self.used, self.ends_at) = (self.used(now).saturating_add(amount), self.reset_at(now));
    }

    /// Spends `amount` if it is there, and says whether it was.
    pub fn try_spend(&mut self, now: DateTime<Utc>, amount: u64) -> bool {
        let fits = amount <= self.remaining(now);
        if fits {
            self.spend(now, amount);
        }
        fits
    }

    /// Leaves exactly `remaining`, as if someone else had spent the rest.
    pub fn set_remaining(&mut self, now: DateTime<Utc>, remaining: u64) {
        (self.used, self.ends_at) = (self.limit.saturating_sub(remaining), self.reset_at(now));
    }
}
