//! The record that each call leaves.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use forgegate_core::{Error, LimitKind, Priority, RateLimitInfo, Source, TimeExt};

use super::Inner;
use super::call::Call;
use super::classify::Classified;
use super::entry::Entry;
use super::flight::{Answer, Flight};
use crate::{CacheOutcome, CallRecord};

/// What became of a call, noted as it goes.
#[derive(Debug, Default)]
pub(super) struct Notes {
    pub(super) cost: f64,
    pub(super) status: Option<u16>,
    pub(super) quota: Option<RateLimitInfo>,
    cache: Option<CacheOutcome>,
    classification: Option<&'static str>,
    request_id: Option<Arc<str>>,
    batch_size: Option<usize>,
}

impl Notes {
    pub(super) fn of(request: &Classified) -> Self {
        Self { cache: (!request.is_cacheable()).then_some(CacheOutcome::Bypass), ..Self::default() }
    }

    pub(super) fn served_from_cache(&mut self, entry: &Entry, is_expired: bool) {
        self.cache = Some(if is_expired { CacheOutcome::Expired } else { CacheOutcome::Hit });
        (self.classification, self.request_id) = (Some("fine"), entry.request_id.clone());
    }

    pub(super) fn served_by(&mut self, answer: &Answer, source: Source) {
        self.cache = self.cache.or(match source {
            Source::Revalidated => Some(CacheOutcome::Revalidated),
            Source::Coalesced => Some(CacheOutcome::Coalesced),
            Source::Batched => Some(CacheOutcome::Batched),
            _ => None,
        });
        (self.classification, self.request_id) = (Some(answer.verdict), answer.entry.request_id.clone());
        (self.status, self.batch_size) = (Some(answer.entry.reply.status.as_u16()), answer.batch_size);
    }

    pub(super) fn failed(&mut self, error: &Error) {
        self.request_id = error.request_id().map(Into::into);
        self.classification = Some(match error.rate_limit().map(|limit| limit.kind) {
            Some(LimitKind::Primary) => "primary_limit",
            Some(_) => "secondary_limit",
            None => "failed",
        });
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let mut notes = std::mem::take(&mut self.notes);
        notes.quota = notes.quota.or_else(|| self.account.quotas_of(&self.request.plan).into_iter().next());
        let record = self.engine.record(&self.request, self.context.actor().into(), self.priority, self.began, notes);
        self.engine.ledger.record(record, self.request.key.first().copied().filter(|_| !self.request.is_write()));
    }
}

impl Inner {
    /// Records a request that went on after its callers had left, so that its cost is counted.
    pub(super) fn record_refresh(&self, flight: &Flight, priority: Priority) {
        let (cost, Some(Ok(answer))) = (flight.bill(), flight.outcome()) else { return };
        if cost > 0.0 {
            let quota = flight.account.quotas_of(&flight.request.plan).into_iter().next();
            let mut notes = Notes { cost, quota, cache: Some(CacheOutcome::Refresh), ..Notes::default() };
            notes.served_by(&answer, answer.source);
            self.ledger.record(
                self.record(&flight.request, flight.actor.clone(), priority, answer.entry.departure.at, notes),
                None,
            );
        }
    }

    fn record(
        &self,
        request: &Classified,
        actor: Arc<str>,
        priority: Priority,
        began: DateTime<Utc>,
        notes: Notes,
    ) -> CallRecord {
        let (limit, remaining, reset_at) =
            notes.quota.as_ref().map_or_else(Default::default, |q| (q.limit, q.remaining, q.reset_at));
        let planned = || request.plan.costs.first().map(|cost| cost.resource.clone());
        CallRecord {
            seq: 0,
            at: began,
            upstream: self.name.clone(),
            method: request.method.clone(),
            endpoint: request.endpoint.clone(),
            actor,
            priority,
            credential: request.credential.clone(),
            resource: notes.quota.map(|quota| quota.resource).or_else(planned),
            limit,
            remaining,
            used: limit.zip(remaining).map(|(limit, remaining)| limit.saturating_sub(remaining)),
            reset_at,
            request_id: notes.request_id,
            status: notes.status,
            classification: notes.classification.unwrap_or("abandoned").into(),
            cache: notes.cache.unwrap_or(CacheOutcome::Miss),
            batch_size: notes.batch_size,
            cost: notes.cost,
            duration_ms: self.clock.now().since(began).as_secs_f64() * 1000.0,
        }
    }
}
