use std::collections::VecDeque;
use std::time::Duration;

use chrono::{DateTime, Utc};
use forgegate_core::TimeExt;
use serde::{Deserialize, Serialize};

/// How many slots a span is cut into, which bounds the memory of a sum.
const SLOTS: u32 = 100;

/// The sum of what was added in the last span of time. An amount may count a little longer than that, never shorter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SlidingSum {
    span: Duration,
    slots: VecDeque<Slot>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Slot {
    first: DateTime<Utc>,
    expires: DateTime<Utc>,
    amount: u64,
}

impl SlidingSum {
    pub(super) fn new(span: Duration) -> Self {
        Self { span, slots: VecDeque::new() }
    }

    pub(super) fn add(&mut self, amount: u64, now: DateTime<Utc>) {
        while self.slots.pop_front_if(|slot| slot.expires <= now).is_some() {}
        let expires = now.plus(self.span);
        match self.slots.back_mut() {
            _ if amount == 0 => {}
            // A member of a cluster that was cut off reports what no longer counts.
            Some(slot) if expires <= slot.first => {}
            Some(slot) if now.since(slot.first) < self.span / SLOTS => {
                (slot.expires, slot.amount) = (slot.expires.max(expires), slot.amount.saturating_add(amount));
            }
            _ => self.slots.push_back(Slot { first: now, expires, amount }),
        }
    }

    /// The sum that still counts at `time`, which may lie ahead.
    pub(super) fn total(&self, time: DateTime<Utc>) -> u64 {
        self.slots.iter().filter(|slot| slot.expires > time).fold(0, |sum, slot| sum.saturating_add(slot.amount))
    }

    /// The most that can be added each second from now on without the sum ever passing `level`.
    pub(super) fn lasting_rate(&self, level: u64, now: DateTime<Utc>) -> f64 {
        let mut counted = 0u64;
        let until_each_expiry = self.slots.iter().rev().take_while(|slot| slot.expires > now).map(|slot| {
            counted = counted.saturating_add(slot.amount);
            level.saturating_sub(counted) as f64 / slot.expires.since(now).as_secs_f64()
        });
        until_each_expiry.fold(level as f64 / self.span.as_secs_f64(), f64::min)
    }

    /// When the sum will have fallen to `level`; `None` if it is there already.
    pub(super) fn falls_to(&self, level: u64, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let mut newer = 0u64;
        let last_to_go = self.slots.iter().rev().find(|slot| {
            newer = newer.saturating_add(slot.amount);
            newer > level
        });
        last_to_go.map(|slot| slot.expires).filter(|expires| *expires > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_burst_the_lasting_rate_spreads_what_is_left_until_it_expires() {
        let (mut sum, at) = (SlidingSum::new(Duration::from_secs(60)), |s| DateTime::from_timestamp_secs(s).unwrap());
        sum.add(35, at(0));
        assert_eq!([10, 50, 61].map(|now| sum.lasting_rate(60, at(now))), [0.5, 1.0, 1.0]);
    }

    #[test]
    fn admitting_by_the_sum_never_passes_the_allowance_in_any_span() {
        let (span, mut random) = (Duration::from_secs(60), fastrand::Rng::with_seed(3));
        let (mut sum, mut now, mut sent) = (SlidingSum::new(span), DateTime::UNIX_EPOCH, Vec::new());
        for _ in 0..3000 {
            let amount = random.u64(1..=5);
            now = now.plus(Duration::from_millis(random.u64(..900)));
            now = sum.falls_to(80 - amount, now).unwrap_or(now);
            sum.add(amount, now);
            sent.push((now, amount));
            let exact: u64 = sent.iter().rev().take_while(|(at, _)| now.since(*at) < span).map(|sent| sent.1).sum();
            assert!(exact <= sum.total(now) && sum.total(now) <= 80);
            assert!(sum.slots.len() <= SLOTS as usize + 2);
        }
        let per_minute = sent.iter().map(|sent| sent.1).sum::<u64>() * 60 / now.since(sent[0].0).as_secs();
        assert!(per_minute >= 75, "only {per_minute} of 80 a minute were used");
    }
}
