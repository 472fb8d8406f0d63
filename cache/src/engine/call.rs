//! One caller's side of a request: what it accepts from the cache, and how long it waits.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use forgegate_core::provider::{Access, DataClass};
use forgegate_core::transport::{Body, Request};
use forgegate_core::{Context, Error, ErrorKind, Freshness, MaxAge, Priority, RateLimitError, Result, Source, TimeExt};

use super::Inner;
use super::classify::Classified;
use super::coalesce::{Boarding, Sharing};
use super::entry::Entry;
use super::flight::{Answer, Hold, Outcome, Progress, Seat};
use super::record::Notes;
use crate::quota::Account;

/// How long a poll waits for budget before it takes its cached answer.
const POLL_PATIENCE: Duration = Duration::from_millis(1500);
/// How long such a poll waits in all once its refresh has left.
const SENT_POLL_PATIENCE: Duration = Duration::from_secs(3);
/// How long a paced refresh stays queued after the last caller that asked for it.
const REFRESH_LIFE: Duration = Duration::from_secs(60);
/// How long a call may wait for a slot, beyond its wait for budget.
const LONGEST_QUEUE: Duration = Duration::from_secs(120);

/// An answer for one caller.
pub(super) struct Served {
    pub(super) entry: Arc<Entry>,
    pub(super) stream: Option<Body>,
    pub(super) freshness: Freshness,
}

/// Dropping it leaves the call's record, so a caller that goes away is counted too.
pub(super) struct Call<'a> {
    pub(super) engine: &'a Arc<Inner>,
    pub(super) context: &'a Context,
    pub(super) request: Arc<Classified>,
    pub(super) account: Arc<Account>,
    pub(super) priority: Priority,
    pub(super) max_age: MaxAge,
    pub(super) began: DateTime<Utc>,
    /// A call asks the cluster for an answer once.
    pub(super) may_borrow: bool,
    pub(super) notes: Notes,
}

enum Wait {
    Over(Outcome),
    Borrowed,
    /// The cached answer will do, since a newer one is held back.
    Cached(Arc<Entry>, Option<RateLimitError>),
}

impl<'a> Call<'a> {
    pub(super) fn new(
        engine: &'a Arc<Inner>,
        context: &'a Context,
        request: Arc<Classified>,
        for_reads: Priority,
    ) -> Self {
        let stated = context.priority().or_else(|| engine.settings.priority_of(context.actor()));
        let is_lookup = matches!(request.plan.access, Access::Lookup(_));
        let (account, began) = (engine.account(&request.account), engine.clock.now());
        let priority = match stated {
            Some(Priority::Background) => Priority::Background,
            _ if request.is_write() || engine.leads_to_write(&request, &account, context.actor(), began) => {
                Priority::Write
            }
            _ => stated.unwrap_or(for_reads),
        };
        let max_age = if is_lookup { MaxAge::Latest } else { context.max_age() };
        Self {
            engine,
            context,
            notes: Notes::of(&request),
            request,
            account,
            priority,
            max_age,
            began,
            may_borrow: true,
        }
    }

    pub(super) async fn answer(&mut self, request: &mut Request) -> Result<Served> {
        match self.fresh_entry() {
            Some(entry) => Ok(self.cached(entry, None)),
            // Boxed, since every hit would else copy its large state.
            None => Box::pin(self.fetch(request)).await,
        }
    }

    async fn fetch(&mut self, request: &mut Request) -> Result<Served> {
        let (arrival, mut sharing) = (self.engine.fence.stamp(), Sharing::Any);
        loop {
            let (mut seat, has_joined) = match self.board(request, sharing)? {
                Boarding::Cached(entry) => return Ok(self.cached(entry, None)),
                Boarding::Started(seat) => (seat, false),
                Boarding::Joined(seat) => (seat, true),
            };
            let wait = self.wait(&mut seat).await;
            let flight = seat.flight.clone();
            // Leave first: whoever is last, the flight or a caller, then reports the cost.
            let is_payer = !has_joined || matches!(wait, Wait::Cached(..));
            drop(seat);
            if is_payer || !flight.has_waiters() {
                self.notes.cost += flight.bill();
            }
            let answer = match wait {
                Wait::Cached(entry, limit) => return Ok(self.cached(entry, limit)),
                Wait::Borrowed => {
                    self.may_borrow = false;
                    continue;
                }
                Wait::Over(Ok(answer)) => answer,
                Wait::Over(Err(error)) if error.is_retryable() => {
                    return self.old_data(error.rate_limit()).ok_or(error);
                }
                Wait::Over(Err(error)) => return Err(error),
            };
            if let Some(served) = answer.is_outage.then(|| self.old_data(None)).flatten() {
                return Ok(served);
            }
            let stream = answer.stream.as_ref().map(|stream| stream.lock().take());
            if matches!(stream, Some(None)) {
                sharing = Sharing::Never;
            } else if answer.entry.departure.stamp < arrival
                && answer.entry.keep.is_some()
                && !self.engine.stands(&answer.entry)
            {
                // The reply shows that it depends on something that was written before this call began.
                sharing = Sharing::Since(arrival);
            } else {
                return Ok(self.fetched(&answer, stream.flatten(), has_joined));
            }
        }
    }

    /// The cached answer, if this caller takes it without asking the provider.
    pub(super) fn fresh_entry(&self) -> Option<Arc<Entry>> {
        self.live_entry(self.began).filter(|entry| {
            let age = self.began.since(entry.departure.at);
            match self.max_age {
                MaxAge::Ttl => true,
                MaxAge::AtMost(most) => age < most,
                MaxAge::Preferably(most) => {
                    age < most
                        || entry.keep.as_ref().is_some_and(|keep| keep.class == DataClass::Metadata)
                        || (self.engine.hooks.cover(entry, self.began) && !self.engine.is_cut_off())
                }
                _ => false,
            }
        })
    }

    fn held_entry(&self) -> Option<Arc<Entry>> {
        self.request.is_cacheable().then(|| self.engine.entries.get(&self.request.key)).flatten()
    }

    fn live_entry(&self, now: DateTime<Utc>) -> Option<Arc<Entry>> {
        self.held_entry().filter(|entry| now.since(entry.departure.at) < entry.ttl() && self.engine.stands(entry))
    }

    async fn wait(&self, seat: &mut Seat) -> Wait {
        let clock = &self.engine.clock;
        let deadline = self.began.plus(self.context.max_wait());
        let mut limit: Option<RateLimitError> = None;
        loop {
            let (progress, now) = (seat.progress.borrow_and_update().clone(), clock.now());
            let (patience, hold) = match progress {
                Progress::Done(outcome) => return Wait::Over(outcome),
                Progress::Borrowed => return Wait::Borrowed,
                Progress::Held(hold) => {
                    limit = hold.outcome.as_ref().err().and_then(Error::rate_limit).cloned();
                    if hold.is_paced && self.held_entry().is_some() {
                        seat.keep_refreshing(now.plus(REFRESH_LIFE));
                    }
                    (self.began.plus(POLL_PATIENCE).min(deadline), Some(hold))
                }
                Progress::Queued | Progress::Sent => (self.began.plus(SENT_POLL_PATIENCE), None),
            };
            let earliest = hold.as_ref().map_or(now, |hold| hold.until.max(now));
            let is_patient_poll = limit.is_some() && matches!(self.max_age, MaxAge::Preferably(_));
            if is_patient_poll
                && earliest >= patience
                && let Some(entry) = self.live_entry(now)
            {
                return Wait::Cached(entry, limit);
            }

            let gives_up = if hold.is_some() { deadline } else { deadline.plus(LONGEST_QUEUE) };
            if earliest >= gives_up && seat.leave_unless_sent() {
                return Wait::Over(hold.map_or_else(|| Err(self.overloaded()), |hold| refusal(hold, now)));
            }
            let alarm = is_patient_poll.then_some(patience).into_iter().chain([gives_up]).filter(|at| *at > now).min();
            tokio::select! {
                biased;
                _ = seat.progress.changed() => {}
                () = clock.sleep_until(alarm.unwrap_or(now)), if alarm.is_some() => {}
            }
        }
    }

    fn overloaded(&self) -> Error {
        let message =
            format!("no connection to {} came free within {LONGEST_QUEUE:?}; nothing was sent", self.engine.name);
        Error::new(ErrorKind::Overloaded, message)
    }

    /// What the cache holds, if this caller accepts old data.
    fn old_data(&mut self, limit: Option<&RateLimitError>) -> Option<Served> {
        let (entry, past_ttl) = (self.held_entry()?, self.context.stale_if_error()?);
        let is_accepted = self.engine.clock.now().since(entry.departure.at) <= entry.ttl().saturating_add(past_ttl);
        is_accepted.then(|| self.cached(entry, limit.cloned()))
    }

    fn cached(&mut self, entry: Arc<Entry>, limit: Option<RateLimitError>) -> Served {
        let mut freshness = Freshness::of_cached(entry.departure.at, entry.ttl(), self.engine.clock.now());
        if self.context.stale_if_error().is_some() {
            freshness.expired |= !self.engine.stands(&entry);
        } else {
            // It stood when it was chosen, a moment ago.
            freshness.expired = false;
        }
        freshness.limit = limit.map(Arc::new);
        self.notes.served_from_cache(&entry, freshness.expired);
        Served { entry, stream: None, freshness }
    }

    fn fetched(&mut self, answer: &Answer, stream: Option<Body>, has_joined: bool) -> Served {
        let entry = answer.entry.clone();
        let mut freshness = Freshness::of_cached(entry.departure.at, entry.ttl(), self.engine.clock.now());
        // Nothing newer can be had, even if the reply took longer than its TTL.
        freshness.expired = false;
        freshness.source = if has_joined { Source::Coalesced } else { answer.source };
        self.notes.served_by(answer, freshness.source);
        Served { entry, stream, freshness }
    }
}

/// What a caller gets that cannot wait for `hold`, with the wait as it is `now`.
fn refusal(hold: Hold, now: DateTime<Utc>) -> Outcome {
    hold.outcome.map_err(|error| match error.rate_limit().cloned() {
        Some(mut limit) => {
            limit.retry_after = hold.until.since(now);
            limit.into()
        }
        None => error,
    })
}
