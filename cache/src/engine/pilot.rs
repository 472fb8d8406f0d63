//! The task that takes a flight through admission, retries and storing.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use forgegate_core::provider::{Access, Verdict, headers};
use forgegate_core::transport::{Method, Request, StatusCode, header};
use forgegate_core::{Error, ErrorKind, Priority, Result, TimeExt};

use super::Inner;
use super::batch::Lane;
use super::entry::{Departure, Entry};
use super::flight::{Demand, Flight, Hold, Outcome};
use super::send::Exchange;
use crate::quota::{Permit, Strain};

const RETRIES: u32 = 2;
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// How long a flight waits for the one that it replaces, so that callers who all want the latest answer share it.
const SUCCESSION: Duration = Duration::from_millis(250);

/// How long an outdated query waits for a paced batch. One merge outdates a whole fleet's answers, and asking for them
/// again as first reads would cost a point every 50 ms.
const LINGER: Duration = Duration::from_secs(2);

/// What came of trying once.
#[expect(clippy::large_enum_variant, reason = "nearly every attempt is sent")]
pub(super) enum Attempt {
    Sent(Departure, Result<Exchange>),
    /// Nothing was sent; look at the limits and the waiters again.
    Again,
}

pub(super) struct Pilot {
    pub(super) engine: Arc<Inner>,
    pub(super) flight: Arc<Flight>,
    pub(super) request: Arc<Request>,
    /// A streamed body, which can be sent only once.
    pub(super) upload: Option<Request>,
    /// When the answer that we already hold was fetched, which makes this a poll.
    pub(super) polled_at: Option<DateTime<Utc>>,
    /// Whether a write or a webhook has outdated the answer that we held.
    pub(super) is_outdated: bool,
    /// Whether to look for another member's answer first.
    pub(super) may_borrow: bool,
    pub(super) priority: Priority,
}

impl Pilot {
    pub(super) async fn fly(mut self, after: Option<Arc<Flight>>) {
        if let Some(earlier) = after {
            let _ = tokio::time::timeout(SUCCESSION, earlier.finished()).await;
        }
        let (engine, flight, is_upload) = (self.engine.clone(), self.flight.clone(), self.upload.is_some());
        if self.may_borrow && engine.borrow(&flight.request, &self.request).await {
            return flight.send_back();
        }
        let (mut retries, mut pause) = (0, None);
        while let Some(demand) = flight.demand(engine.clock.now()) {
            if engine.stopping.is_cancelled() {
                return flight.finish(Err(Error::new(ErrorKind::Overloaded, "Forgegate is shutting down")));
            }
            self.priority = demand.priority;
            let held = engine.entries.get(&flight.request.key).filter(|_| flight.request.is_cacheable());
            let Attempt::Sent(departure, result) = self.attempt(demand, pause.as_ref(), held.as_deref()).await else {
                flight.requeue();
                continue;
            };
            let wait = if is_upload { None } else { self.wait_before_retry(&result, retries) };
            let outcome: Outcome =
                result.map(|exchange| engine.land(&flight, &self.request, departure, held, exchange));
            let Some(wait) = wait else { return flight.finish(outcome) };
            flight.requeue();
            if !wait.is_zero() {
                retries += 1;
                pause = Some(Hold { until: engine.clock.now().plus(wait), outcome, is_paced: false });
            }
        }
    }

    async fn attempt(&mut self, demand: Demand, pause: Option<&Hold>, held: Option<&Entry>) -> Attempt {
        let (engine, flight) = (self.engine.clone(), self.flight.clone());
        let (plan, now) = (&flight.request.plan, engine.clock.now());
        let limit = flight.account.limit_on(plan, demand.priority).map(|limit| Hold::for_limit(limit, false, now));
        if let Some(hold) = limit.or(pause.filter(|pause| pause.until > now).cloned()) {
            let until = hold.until;
            flight.hold(demand, hold);
            self.unless_revised(demand, engine.clock.sleep_until(until)).await;
            return Attempt::Again;
        }

        let is_short_of_time = || flight.account.strain(plan).is_some_and(Strain::is_tight);
        let may_linger = std::mem::take(&mut self.is_outdated) && demand.priority > Priority::Background;
        if may_linger
            && (flight.account.must_pace(plan, demand.priority, true, &flight.actor) || is_short_of_time())
            && let Some(mut place) = engine.join_batch(&flight, &self.request, demand, Lane::Lingering)
        {
            return match self.unless_revised(demand, tokio::time::timeout(LINGER, place.attempt())).await {
                Some(Ok(attempt)) => attempt,
                _ => place.withdraw().await,
            };
        }

        let is_paced = !flight.request.is_write()
            && flight.account.must_pace(plan, demand.priority, self.polled_at.is_some(), &flight.actor);
        let lane = if is_paced || (self.polled_at.is_some() && is_short_of_time()) {
            Lane::Paced(self.polled_at.unwrap_or(now))
        } else {
            Lane::Ready
        };
        // A write waits for its lookup, so that is kept out of the slow company of a batch.
        if demand.priority < Priority::Write
            && let Some(mut place) = engine.join_batch(&flight, &self.request, demand, lane)
        {
            return match self.unless_revised(demand, place.attempt()).await {
                Some(attempt) => attempt,
                None => place.withdraw().await,
            };
        }

        let Some(Some(permit)) = self.unless_revised(demand, self.permit(demand, is_paced)).await else {
            return Attempt::Again;
        };
        let Some(departure) = flight.depart(&engine.fence, engine.clock.now()) else { return Attempt::Again };
        let mut request = self.upload.take().unwrap_or_else(|| copy_of(&self.request));
        if let Some(etag) = held.and_then(Entry::etag).filter(|_| request.method == Method::GET) {
            request.headers.insert(header::IF_NONE_MATCH, etag.clone());
        }
        // Before, for reads that overtake the reply; after, for those that overtook the write, whatever became of it.
        let bump = || engine.outdate(if flight.request.is_write() { &plan.tags } else { &[] });
        bump();
        let result = engine.exchange(permit, plan, &flight.context, request, is_paced).await;
        bump();
        Attempt::Sent(departure, result)
    }

    /// `None` if a limit has come up meanwhile.
    async fn permit(&self, demand: Demand, is_paced: bool) -> Option<Permit> {
        let Flight { account, request, actor, .. } = &*self.flight;
        if is_paced {
            let on_wait = |limit| self.flight.hold(demand, Hold::for_limit(limit, true, self.engine.clock.now()));
            let _turn = account.pace_turn(&request.plan, demand.priority, actor, on_wait).await;
            account.charge_pace(&request.plan.costs, &[]);
        }
        account.admit(&request.plan, demand.priority, actor).await.ok()
    }

    async fn unless_revised<T>(&self, demand: Demand, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.flight.revised(demand, &self.engine.clock) => None,
            () = self.engine.stopping.cancelled() => None,
        }
    }

    /// `None` if `result` is final. Zero after a limit, whose cooldown does the waiting.
    fn wait_before_retry(&self, result: &Result<Exchange>, retries: u32) -> Option<Duration> {
        let is_read = self.flight.request.plan.access != Access::Write;
        let backoff = (FIRST_RETRY * (1 << retries)).mul_f64(1.0 + fastrand::f64() / 2.0);
        match result {
            Err(error) if error.kind() == ErrorKind::RateLimited && self.is_limited() => Some(Duration::ZERO),
            _ if retries >= RETRIES => None,
            Err(error) => (error.is_retryable() && (is_read || !error.may_have_landed())).then_some(backoff),
            Ok(Exchange { verdict, reply, .. }) => {
                // A heavy query costs extra each time, and its 502 may still be a passing fault: it gets one retry.
                let is_heavy = *verdict == Verdict::TooHeavy && reply.status >= StatusCode::INTERNAL_SERVER_ERROR;
                let may_pass = *verdict == Verdict::Transient || (is_heavy && retries == 0);
                (is_read && may_pass).then(|| headers::retry_after(reply, self.engine.clock.now()).unwrap_or(backoff))
            }
        }
    }

    fn is_limited(&self) -> bool {
        self.flight.account.limit_on(&self.flight.request.plan, self.priority).is_some()
    }
}

impl Drop for Pilot {
    fn drop(&mut self) {
        self.engine.end_flight(&self.flight, self.priority);
    }
}

pub(super) fn copy_of(request: &Request) -> Request {
    request.with_body(request.body.as_bytes().cloned().unwrap_or_default())
}
