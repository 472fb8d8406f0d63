//! The changes to an account's books. In a cluster each is made twice: here at once, and later in the shared books.

use chrono::{DateTime, Utc};
use forgegate_core::Priority;
use forgegate_core::provider::{Charge, Reading};

use super::books::{Books, Policy};
use super::cooldown::Cooldown;

#[derive(Debug, Clone)]
pub(super) enum Posting {
    /// A reply cost `amount`, and may have stated the budget at the provider's time `date`.
    Settled {
        resource: String,
        amount: u64,
        reading: Option<Reading>,
        date: Option<DateTime<Utc>>,
        request_id: Option<String>,
    },
    /// For a throttle on response time, the amount is in milliseconds.
    Counted(Charge),
    /// Paced reads were charged, or refunded if the amount is negative.
    Paced {
        resource: String,
        amount: f64,
    },
    Paused {
        scope: String,
        pause: Cooldown,
    },
    /// A probe got through.
    Recovered {
        scope: String,
    },
}

impl Books {
    pub(super) fn post(&mut self, posting: Posting, policy: &dyn Policy, now: DateTime<Utc>) {
        self.apply(&posting, policy, now);
        if let Some(lease) = &mut self.lease {
            lease.remember(posting, now);
        }
    }

    pub(super) fn apply(&mut self, posting: &Posting, policy: &dyn Policy, at: DateTime<Utc>) {
        // A member that is cut off takes the others to be doing the same as itself.
        let weight = self.lease.as_ref().map_or(1, |lease| lease.cut_off_among.unwrap_or(1));
        match posting {
            Posting::Settled { resource, amount, reading, date, request_id } => {
                if let Some(budget) = self.budget(resource, || policy.budget(resource), at) {
                    let weight = if reading.as_ref().is_some_and(|it| it.remaining.is_some()) { 1 } else { weight };
                    budget.settle(amount.saturating_mul(weight), reading.as_ref(), *date, at);
                    budget.last_request_id.clone_from(request_id);
                }
            }
            Posting::Counted(charge) => {
                if let Some(throttle) = policy.throttles().iter().find(|throttle| throttle.name == charge.throttle) {
                    self.throttles.add(throttle, charge, charge.amount.saturating_mul(weight), at);
                }
            }
            Posting::Paced { resource, amount } => {
                if let Some(budget) = self.budgets.get_mut(resource) {
                    // The allowance grows up to this moment first, or its cap would swallow the charge.
                    budget.pace_wait(Priority::Job, at);
                    budget.charge_pace(amount * weight as f64);
                }
            }
            Posting::Paused { scope, pause } => self.pause(scope, pause.clone()),
            Posting::Recovered { scope } => self.cooldowns.retain(|name, pause| name != scope || pause.is_running(at)),
        }
    }

    /// Starts a cooldown, unless a longer one is known.
    pub(super) fn pause(&mut self, scope: &str, pause: Cooldown) {
        if self.cooldowns.get(scope).is_none_or(|known| known.reset.ends < pause.reset.ends) {
            self.cooldowns.insert(scope.to_owned(), pause);
        }
    }
}
