use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use chrono::{DateTime, TimeDelta, Utc};
use forgegate_core::Clock;

/// A smaller difference is the time that a reading took to arrive.
const LEAST_CORRECTION: u64 = 20_000;

/// The time that books are kept in: this machine's, or in a cluster the database's. Clones tell the same time.
#[derive(Debug, Clone, Default)]
pub(crate) struct CommonClock {
    pub(super) local: Clock,
    lead_micros: Arc<AtomicI64>,
}

impl CommonClock {
    pub(super) fn new(local: Clock) -> Self {
        Self { local, lead_micros: Arc::default() }
    }

    pub(crate) fn now(&self) -> DateTime<Utc> {
        self.of_local(self.local.now())
    }

    pub(crate) fn of_local(&self, time: DateTime<Utc>) -> DateTime<Utc> {
        time.checked_add_signed(TimeDelta::microseconds(self.lead_micros.load(Relaxed))).unwrap_or(time)
    }

    pub(crate) fn align_with(&self, database_time: DateTime<Utc>) {
        let lead = (database_time - self.local.now()).num_microseconds().unwrap_or(0);
        if lead.abs_diff(self.lead_micros.load(Relaxed)) >= LEAST_CORRECTION {
            self.lead_micros.store(lead, Relaxed);
        }
    }
}
