//! Merges the GraphQL queries that wait at the same time. It sits below the cache, so each query is cached alone.

mod fill;
mod send;

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chrono::{DateTime, Utc};
use forgegate_core::provider::{BatchRules, Load};
use forgegate_core::transport::Request;
use forgegate_core::{LimitKind, Priority, RateLimitError, TimeExt};
use forgegate_graphql::Operation;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

pub(super) use self::fill::WorkableSize;
use super::Inner;
use super::classify::Key;
use super::flight::{Demand, Flight, Hold};
use super::pilot::Attempt;
use crate::quota::{Strain, Turn};

/// How long queries gather while another of their credential is in flight.
const GATHER: Duration = Duration::from_millis(50);
/// Every request takes response time, however little it asks. Near a limit on that, queries gather for up to this long.
const LONGEST_GATHER: Duration = Duration::from_millis(1500);
/// The longest gap that such a limit puts between two batches of polls.
const LONGEST_REST: Duration = Duration::from_secs(5);

pub(super) type Pools = HashMap<Key, Arc<Pool>>;

/// The queries that may share a request: one credential, one URL, the same headers.
#[derive(Default)]
pub(super) struct Pool {
    state: Mutex<Waiting>,
    /// A query that is not paced came, or a batch came back.
    stirred: Notify,
}

#[derive(Default)]
struct Waiting {
    last_id: u64,
    ready: BTreeMap<u64, Member>,
    paced: BTreeMap<u64, Member>,
    /// Why the paced ones wait, while they do.
    hold: Option<Hold>,
    in_flight: usize,
    /// When the last batch of polls left, and how long the last one to come back took.
    polled_at: DateTime<Utc>,
    poll_time: Duration,
}

struct Member {
    flight: Arc<Flight>,
    request: Arc<Request>,
    operation: Arc<Operation>,
    load: Load,
    demand: Demand,
    joined_at: DateTime<Utc>,
    lane: Lane,
    /// Whether its cached answer is known to be outdated, so that it will bring news.
    is_outdated: bool,
    result: oneshot::Sender<Attempt>,
}

impl Member {
    fn hold(&self, hold: &Hold) {
        if let Lane::Paced(_) = self.lane {
            self.flight.hold(self.demand, hold.clone());
        }
    }
}

/// How a query waits in its pool. They are taken in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    /// It leaves without regard to the pace.
    Ready,
    /// It takes the next paced batch if that comes soon, so its callers are not told that it is held back.
    Lingering,
    /// It waits for the pace. Its cached answer was fetched at this time, and the oldest is refreshed first.
    Paced(DateTime<Utc>),
}

/// A query's place in a pool.
pub(super) struct Place {
    pool: Arc<Pool>,
    id: u64,
    result: oneshot::Receiver<Attempt>,
}

impl Place {
    pub(super) async fn attempt(&mut self) -> Attempt {
        (&mut self.result).await.unwrap_or(Attempt::Again)
    }

    /// Leaves the pool, or waits for the batch that has already taken it.
    pub(super) async fn withdraw(mut self) -> Attempt {
        {
            let mut waiting = self.pool.state.lock();
            waiting.ready.remove(&self.id);
            waiting.paced.remove(&self.id);
            if waiting.paced.is_empty() {
                self.pool.stirred.notify_one();
            }
        }
        self.attempt().await
    }
}

enum Next {
    Send(Vec<Member>),
    Gather(DateTime<Utc>),
    AwaitPace(Arc<Flight>, Priority),
    Rest,
    Close,
}

impl Inner {
    /// Puts a query in its pool; `None` if it must go by itself.
    pub(super) fn join_batch(
        self: &Arc<Self>,
        flight: &Arc<Flight>,
        request: &Arc<Request>,
        demand: Demand,
        lane: Lane,
    ) -> Option<Place> {
        let (rules, classified) = (self.limits.rules.batch.as_ref()?, &flight.request);
        let (load, operation) = (classified.plan.load?, classified.plan.operation.clone()?);
        if !classified.is_cacheable() || !operation.is_mergeable() || classified.goes_alone.load(Relaxed) {
            return None;
        }
        let ((sender, result), joined_at) = (oneshot::channel(), self.clock.now());
        let (flight, request, is_paced) = (flight.clone(), request.clone(), lane != Lane::Ready);
        let is_outdated = lane == Lane::Lingering;
        let member = Member { flight, request, operation, load, demand, joined_at, lane, is_outdated, result: sender };

        let mut pools = self.pools.lock();
        let pool = pools.entry(classified.envelope).or_insert_with(|| {
            let pool = Arc::new(Pool::default());
            self.tasks.spawn(self.clone().drive(classified.envelope, pool.clone(), rules.clone()));
            pool
        });
        let mut waiting = pool.state.lock();
        waiting.last_id += 1;
        let id = waiting.last_id;
        waiting.hold.iter().for_each(|hold| member.hold(hold));
        if !is_paced || waiting.paced.is_empty() {
            pool.stirred.notify_one();
        }
        if is_paced { &mut waiting.paced } else { &mut waiting.ready }.insert(id, member);
        Some(Place { pool: pool.clone(), id, result })
    }

    /// Sends a pool's batches until it is empty and none is in flight.
    async fn drive(self: Arc<Self>, key: Key, pool: Arc<Pool>, rules: BatchRules) {
        // The wait for a turn outlives the batches of first reads that leave meanwhile, and so keeps its place in line.
        let mut turn = pin!(None);
        loop {
            let next = self.next(&key, &pool, &rules);
            let gathered_at = match next {
                Next::Close => return,
                Next::Send(members) => {
                    self.launch(&pool, members, None);
                    continue;
                }
                Next::Gather(until) => Some(until),
                Next::AwaitPace(flight, priority) => {
                    if turn.is_none() {
                        turn.set(Some(self.pace_turn(&pool, flight, priority)));
                    }
                    None
                }
                Next::Rest => {
                    turn.set(None);
                    None
                }
            };
            let waits_for_turn = turn.is_some();
            let granted = async { Some(turn.as_mut().as_pin_mut()?.await) };
            tokio::select! {
                biased;
                Some(granted) = granted, if waits_for_turn => {
                    turn.set(None);
                    let members = {
                        let mut waiting = pool.state.lock();
                        (waiting.hold, waiting.polled_at) = (None, self.clock.now());
                        self.mark_outdated(&mut waiting);
                        fill::paced(&mut waiting, &rules, self.workable_size.roots(self.clock.now()))
                    };
                    self.launch(&pool, members, Some(granted));
                }
                () = pool.stirred.notified() => {}
                () = self.clock.sleep_until(gathered_at.unwrap_or_default()), if gathered_at.is_some() => {}
            }
        }
    }

    fn next(&self, key: &Key, pool: &Pool, rules: &BatchRules) -> Next {
        let (mut pools, mut waiting, now) = (self.pools.lock(), pool.state.lock(), self.clock.now());
        if let Some(first) = waiting.ready.values().next() {
            let strain = first.flight.account.strain(&first.flight.request.plan);
            let gathered_at = first.joined_at.plus(match strain {
                Some(strain) => LONGEST_GATHER.mul_f64(strain.used.min(1.0)),
                None if waiting.in_flight > 0 => GATHER,
                None => Duration::ZERO,
            });
            // Riders cost no points, but they do take time.
            let takes_riders = rules.riders_are_free && !strain.is_some_and(Strain::is_tight);
            // A caller that is making many queries is given time to finish, unless another caller's is waiting.
            let newest = waiting.ready.values().next_back().unwrap_or(first).joined_at;
            let window = waiting.ready.values().map(|member| member.flight.context.batch_window()).min();
            let window = window.filter(|window| !window.is_zero());
            let complete_at = window.map(|it| newest.plus(it).min(first.joined_at.plus(it.saturating_mul(10))));
            let gathered_at = gathered_at.max(complete_at.unwrap_or(gathered_at));
            return match gathered_at <= now {
                true => Next::Send(fill::ready(&mut waiting, rules, takes_riders, self.workable_size.roots(now))),
                false => Next::Gather(gathered_at),
            };
        }
        if let Some(first) = waiting.paced.values().next() {
            return Next::AwaitPace(first.flight.clone(), first.demand.priority);
        }
        waiting.hold = None;
        if waiting.in_flight > 0 {
            return Next::Rest;
        }
        pools.remove(key);
        Next::Close
    }

    /// Marks the polls whose answers were outdated while they waited.
    fn mark_outdated(&self, waiting: &mut Waiting) {
        let unmarked = waiting.paced.values_mut().filter(|member| !member.is_outdated);
        for member in unmarked.filter(|member| member.demand.priority > Priority::Background) {
            member.is_outdated = self.entries.get(&member.flight.request.key).is_some_and(|held| !self.stands(&held));
        }
    }

    async fn pace_turn(&self, pool: &Pool, flight: Arc<Flight>, priority: Priority) -> Turn {
        let on_wait = |limit| {
            let (hold, mut waiting) = (Hold::for_limit(limit, true, self.clock.now()), pool.state.lock());
            // Those that come later are told as they join.
            if waiting.hold.replace(hold.clone()).is_none() {
                waiting.paced.values().for_each(|member| member.hold(&hold));
            }
        };
        // Polls that used up the response time in a burst would leave a minute in which nothing can be asked.
        if let Some(strain) = flight.account.strain(&flight.request.plan) {
            let ends = {
                let waiting = pool.state.lock();
                let rest = Duration::try_from_secs_f64(waiting.poll_time.as_secs_f64() / strain.lasting);
                waiting.polled_at.plus(rest.map_or(LONGEST_REST, |rest| rest.min(LONGEST_REST)))
            };
            let rest = ends.since(self.clock.now());
            if let Some(cost) = flight.request.plan.costs.first().filter(|_| !rest.is_zero()) {
                let limit =
                    RateLimitError::builder().resource(&cost.resource).kind(LimitKind::Secondary).reset_at(ends);
                on_wait(
                    limit.retry_after(rest).reason("polls are paced to keep under the limit on response time").build(),
                );
                self.clock.sleep_until(ends).await;
            }
        }
        flight.account.pace_turn(&flight.request.plan, priority, &flight.actor, on_wait).await
    }

    fn launch(self: &Arc<Self>, pool: &Arc<Pool>, members: Vec<Member>, turn: Option<Turn>) {
        pool.state.lock().in_flight += 1;
        let (engine, in_flight) = (self.clone(), InFlight(pool.clone()));
        self.tasks.spawn(async move {
            let (is_paced, left_at) = (turn.is_some(), engine.clock.now());
            engine.send_batch(members, turn).await;
            if is_paced {
                in_flight.0.state.lock().poll_time = engine.clock.now().since(left_at);
            }
            drop(in_flight);
        });
    }
}

struct InFlight(Arc<Pool>);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.state.lock().in_flight -= 1;
        self.0.stirred.notify_one();
    }
}
