//! One request on its way, and the callers that wait for it. It belongs to the engine, so a caller may leave.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use forgegate_core::transport::Body;
use forgegate_core::{Clock, Context, Priority, RateLimitError, Result, Source, TimeExt};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::classify::Classified;
use super::entry::{Departure, Entry};
use super::fence::Fence;
use crate::quota::Account;

/// What a flight brought back.
pub(super) struct Answer {
    pub(super) entry: Arc<Entry>,
    /// The body, if it is streamed rather than in the entry. One caller takes it.
    pub(super) stream: Option<Mutex<Option<Body>>>,
    pub(super) source: Source,
    pub(super) batch_size: Option<usize>,
    pub(super) verdict: &'static str,
    /// Whether the provider is down, so that old data may stand in.
    pub(super) is_outage: bool,
}

pub(super) type Outcome = Result<Arc<Answer>>;

/// Why a flight is waiting.
#[derive(Clone)]
pub(super) struct Hold {
    /// It will not leave before this.
    pub(super) until: DateTime<Utc>,
    /// What a caller gets that cannot wait.
    pub(super) outcome: Outcome,
    pub(super) is_paced: bool,
}

impl Hold {
    pub(super) fn for_limit(limit: RateLimitError, is_paced: bool, now: DateTime<Utc>) -> Self {
        Self { until: now.plus(limit.retry_after), outcome: Err(limit.into()), is_paced }
    }
}

#[derive(Clone)]
pub(super) enum Progress {
    /// Waiting for a slot or for a batch to gather, which is not waiting for budget.
    Queued,
    Held(Hold),
    Sent,
    Done(Outcome),
    /// Nothing was sent, since the cache has got a newer answer from another member of the cluster.
    Borrowed,
}

impl Progress {
    fn is_over(&self) -> bool {
        matches!(self, Self::Done(_) | Self::Borrowed)
    }
}

/// What the waiters want of a flight. Its revision changes when they want something else.
#[derive(Debug, Clone, Copy)]
pub(super) struct Demand {
    pub(super) priority: Priority,
    revision: u64,
}

pub(super) struct Flight {
    pub(super) request: Arc<Classified>,
    pub(super) account: Arc<Account>,
    /// The first caller's.
    pub(super) context: Context,
    pub(super) actor: Arc<str>,
    state: Mutex<State>,
    progress: watch::Sender<Progress>,
    revision: watch::Sender<u64>,
}

#[derive(Default)]
struct State {
    waiters: BTreeMap<Priority, usize>,
    /// A refresh that is wanted for this long with nobody waiting.
    refresh: Option<(Priority, DateTime<Utc>)>,
    departure: Option<Departure>,
    is_closed: bool,
    /// What its requests cost, less what a record has shown.
    unbilled: f64,
}

impl State {
    fn priority(&self, now: DateTime<Utc>) -> Option<Priority> {
        let refresh = self.refresh.filter(|(_, until)| *until > now).map(|(priority, _)| priority);
        self.waiters.keys().next_back().copied().max(refresh)
    }
}

/// A caller's place on a flight. Dropping it leaves.
pub(super) struct Seat {
    pub(super) flight: Arc<Flight>,
    pub(super) progress: watch::Receiver<Progress>,
    /// `None` once it has left.
    priority: Option<Priority>,
    clock: Clock,
}

impl Flight {
    /// A flight with its first caller on it.
    pub(super) fn start(
        request: Arc<Classified>,
        account: Arc<Account>,
        context: &Context,
        priority: Priority,
        clock: &Clock,
    ) -> Seat {
        let state = Mutex::new(State { waiters: [(priority, 1)].into(), ..State::default() });
        let (progress, revision) = (watch::Sender::new(Progress::Queued), watch::Sender::new(0));
        let (context, actor) = (context.clone(), context.actor().into());
        Arc::new(Self { request, account, context, actor, state, progress, revision }).seat(priority, clock)
    }

    fn seat(self: &Arc<Self>, priority: Priority, clock: &Clock) -> Seat {
        Seat {
            flight: self.clone(),
            progress: self.progress.subscribe(),
            priority: Some(priority),
            clock: clock.clone(),
        }
    }

    /// Takes a seat, unless the flight is over, or has left and its departure is not `good_enough`.
    pub(super) fn join(
        self: &Arc<Self>,
        priority: Priority,
        clock: &Clock,
        good_enough: impl FnOnce(Departure) -> bool,
    ) -> Option<Seat> {
        let mut state = self.state.lock();
        if state.is_closed || !state.departure.is_none_or(good_enough) {
            return None;
        }
        if state.departure.is_none() && state.priority(clock.now()) < Some(priority) {
            // What held a lower priority back may not hold this one.
            self.progress.send_replace(Progress::Queued);
            self.revision.send_modify(|revision| *revision += 1);
        }
        *state.waiters.entry(priority).or_default() += 1;
        Some(self.seat(priority, clock))
    }

    /// What is wanted of it now. If nothing is, it closes, so that nobody joins it any more.
    pub(super) fn demand(&self, now: DateTime<Utc>) -> Option<Demand> {
        let mut state = self.state.lock();
        let priority = state.priority(now);
        state.is_closed |= priority.is_none();
        Some(Demand { priority: priority?, revision: *self.revision.borrow() })
    }

    /// Waits until `demand` is no longer what is wanted.
    pub(super) async fn revised(&self, demand: Demand, clock: &Clock) {
        let mut revision = self.revision.subscribe();
        // A refresh lapses with no event to tell of it.
        let lapse = async {
            while self.state.lock().priority(clock.now()) == Some(demand.priority) {
                tokio::time::sleep(std::time::Duration::from_secs(10)).await;
            }
        };
        tokio::select! {
            biased;
            _ = revision.wait_for(|revision| *revision != demand.revision) => {}
            () = lapse => {}
        }
    }

    /// Tells the waiters why it is waiting, unless they have asked for something else since `demand`.
    pub(super) fn hold(&self, demand: Demand, hold: Hold) {
        let state = self.state.lock();
        if *self.revision.borrow() == demand.revision && state.departure.is_none() {
            self.progress.send_replace(Progress::Held(hold));
        }
    }

    /// Stamps the flight as sent, unless nobody wants it any more. No caller is refused from here on.
    pub(super) fn depart(&self, fence: &Fence, now: DateTime<Utc>) -> Option<Departure> {
        let mut state = self.state.lock();
        state.priority(now)?;
        self.progress.send_replace(Progress::Sent);
        Some(*state.departure.insert(Departure { stamp: fence.stamp(), at: now }))
    }

    /// Goes back to waiting, after an attempt that had no effect.
    pub(super) fn requeue(&self) {
        let mut state = self.state.lock();
        if state.departure.take().is_some() {
            self.progress.send_replace(Progress::Queued);
        }
    }

    pub(super) fn finish(&self, outcome: Outcome) {
        self.state.lock().is_closed = true;
        self.progress.send_replace(Progress::Done(outcome));
    }

    pub(super) fn send_back(&self) {
        self.state.lock().is_closed = true;
        self.progress.send_replace(Progress::Borrowed);
    }

    pub(super) fn is_over(&self) -> bool {
        self.progress.borrow().is_over()
    }

    pub(super) fn outcome(&self) -> Option<Outcome> {
        match &*self.progress.borrow() {
            Progress::Done(outcome) => Some(outcome.clone()),
            _ => None,
        }
    }

    pub(super) async fn finished(&self) {
        let _ = self.progress.subscribe().wait_for(Progress::is_over).await;
    }

    pub(super) fn spend(&self, cost: f64) {
        self.state.lock().unbilled += cost;
    }

    /// Takes the cost that no record has shown yet.
    pub(super) fn bill(&self) -> f64 {
        std::mem::take(&mut self.state.lock().unbilled)
    }

    pub(super) fn has_waiters(&self) -> bool {
        !self.state.lock().waiters.is_empty()
    }
}

impl Seat {
    /// Keeps the flight wanted until then, also after this caller has left.
    pub(super) fn keep_refreshing(&self, until: DateTime<Utc>) {
        self.flight.state.lock().refresh = self.priority.map(|priority| (priority, until));
    }

    /// Leaves, unless the request has been sent: a caller that is told "not sent" must be right about that.
    pub(super) fn leave_unless_sent(&mut self) -> bool {
        let flight = self.flight.clone();
        let mut state = flight.state.lock();
        let may_leave = state.departure.is_none() && !state.is_closed;
        if may_leave {
            self.leave(&mut state);
        }
        may_leave
    }

    fn leave(&mut self, state: &mut State) {
        let Some(priority) = self.priority.take() else { return };
        state.waiters.entry(priority).and_modify(|count| *count -= 1);
        state.waiters.retain(|_, count| *count > 0);
        if state.departure.is_none() && state.priority(self.clock.now()) < Some(priority) {
            self.flight.revision.send_modify(|revision| *revision += 1);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let flight = self.flight.clone();
        self.leave(&mut flight.state.lock());
    }
}
