use std::time::Duration;

use chrono::{DateTime, Utc};
use forgegate_core::TimeExt;

const SPAN: Duration = Duration::from_secs(60);
const REPEATS: u32 = 30;

/// Tells an actor that asks for the same few things in a tight loop from one that is merely busy.
#[derive(Debug, Default)]
pub(super) struct SpinDetector {
    began: DateTime<Utc>,
    requests: u32,
    /// One bit per request hash. Once half are set, it no longer says how many requests differ.
    seen: u128,
    spun_at: Option<DateTime<Utc>>,
}

impl SpinDetector {
    pub(super) fn note(&mut self, request_hash: u8, now: DateTime<Utc>) {
        if now.since(self.began) > SPAN {
            (self.began, self.requests, self.seen) = (now, 0, 0);
        }
        self.requests = self.requests.saturating_add(1);
        self.seen |= 1 << (request_hash % 128);
        let distinct = self.seen.count_ones();
        if distinct < 64 && self.requests > REPEATS * distinct {
            self.spun_at = Some(now);
        }
    }

    pub(super) fn is_spinning(&self, now: DateTime<Utc>) -> bool {
        self.spun_at.is_some_and(|at| now.since(at) <= SPAN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spins(distinct: u32, every: Duration) -> bool {
        let (mut detector, mut now) = (SpinDetector::default(), Utc::now());
        for request in 0..10_000 {
            now = now.plus(every);
            detector.note((request % distinct) as u8, now);
        }
        assert!(!detector.is_spinning(now.plus(2 * SPAN)), "an actor that stopped still counts as spinning");
        detector.is_spinning(now)
    }

    #[test]
    fn a_tight_loop_spins_and_a_watcher_or_a_crawler_does_not() {
        assert!(spins(1, Duration::from_secs(1)));
        assert!(!spins(3, Duration::from_secs(1)));
        assert!(!spins(200, Duration::from_millis(1)));
    }
}
