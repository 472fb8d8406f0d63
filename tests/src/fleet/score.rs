//! What is measured in a run.

use std::collections::HashMap;
use std::time::Duration;

use forgegate_testkit::Totals;
use tokio::time::Instant;

/// The result of a run. Polls are the agents' own; the spinning caller's count only towards points and GitHub's refusals.
#[derive(Debug)]
pub struct Figures {
    /// GraphQL points spent an hour.
    pub points_per_hour: u64,
    /// The fewest points that were ever left.
    pub least_remaining: u64,
    /// Requests that GitHub refused.
    pub upstream_refusals: u64,
    /// Requests of the agents.
    pub polls: u64,
    /// Those that got no answer.
    pub refused_polls: u64,
    /// How long the answered ones took.
    pub wait: Spread,
    /// How long after a change its agent saw it.
    pub lag: Spread,
    /// Comments that the person tried to write.
    pub writes: u64,
    /// Those that failed.
    pub failed_writes: u64,
}

/// Durations in order. [`Duration::MAX`] stands for never.
#[derive(Default)]
pub struct Spread(Vec<Duration>);

impl Spread {
    /// The duration that `percent` of them do not pass.
    pub fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }
}

impl std::fmt::Debug for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries([50, 95, 99].map(|percent| (percent, self.percentile(percent)))).finish()
    }
}

/// A pull request as an agent can tell it from its other states.
#[derive(PartialEq)]
pub(super) struct Version {
    pub(super) head: String,
    pub(super) is_built: bool,
}

#[derive(Default)]
pub(super) struct Score {
    unseen: HashMap<u64, Vec<(Version, Instant)>>,
    waits: Vec<Duration>,
    lags: Vec<Duration>,
    refused_polls: u64,
    writes: u64,
    failed_writes: u64,
    least_remaining: Option<u64>,
}

impl Score {
    pub(super) fn changed(&mut self, number: u64, version: Version) {
        self.unseen.entry(number).or_default().push((version, Instant::now()));
    }

    /// Seeing a version counts for the ones that it replaced too.
    pub(super) fn saw(&mut self, number: u64, version: &Version) {
        let unseen = self.unseen.entry(number).or_default();
        if let Some(last) = unseen.iter().rposition(|(changed, _)| changed == version) {
            self.lags.extend(unseen.drain(..=last).map(|(_, at)| at.elapsed()));
        }
    }

    pub(super) fn polled(&mut self, wait: Duration, is_answered: bool) {
        if is_answered { self.waits.push(wait) } else { self.refused_polls += 1 }
    }

    pub(super) fn wrote(&mut self, is_written: bool) {
        self.writes += 1;
        self.failed_writes += u64::from(!is_written);
    }

    pub(super) fn left(&mut self, remaining: u64) {
        self.least_remaining = Some(self.least_remaining.map_or(remaining, |least| least.min(remaining)));
    }

    pub(super) fn figures(mut self, totals: Totals, length: Duration) -> Figures {
        self.lags.extend(self.unseen.values().flatten().map(|_| Duration::MAX));
        self.lags.sort_unstable();
        self.waits.sort_unstable();
        Figures {
            points_per_hour: totals.cost * 3600 / length.as_secs(),
            least_remaining: self.least_remaining.unwrap(),
            upstream_refusals: totals.refusals,
            polls: self.waits.len() as u64 + self.refused_polls,
            refused_polls: self.refused_polls,
            wait: Spread(self.waits),
            lag: Spread(self.lags),
            writes: self.writes,
            failed_writes: self.failed_writes,
        }
    }
}
