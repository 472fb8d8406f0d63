//! Sends a batch, gives each member its own answer, and takes apart a batch that failed as a whole.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use forgegate_core::Result;
use forgegate_core::provider::{Plan, Verdict};
use forgegate_core::transport::{Reply, Request, StatusCode, header};
use forgegate_graphql::{Batch, Split};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use super::Member;
use crate::engine::Inner;
use crate::engine::entry::Departure;
use crate::engine::pilot::{Attempt, copy_of};
use crate::engine::send::Exchange;
use crate::quota::Turn;

/// A batch that takes longer is near what providers cut off, and keeps its members waiting.
const SLOW: Duration = Duration::from_secs(4);

/// What sending some members showed of the provider's capacity.
#[derive(Debug, Default, Clone, Copy)]
struct Findings {
    /// The most root fields in a request that was served.
    served_roots: usize,
    was_too_heavy: bool,
    /// Whether one member was too heavy by itself, so that the size is not to blame.
    has_culprit: bool,
}

impl Inner {
    pub(super) async fn send_batch(&self, members: Vec<Member>, turn: Option<Turn>) {
        let is_paced = turn.is_some();
        let findings = self.send_members(members, is_paced, turn).await;
        if findings.was_too_heavy && !findings.has_culprit && findings.served_roots > 0 {
            self.workable_size.remember(findings.served_roots, self.clock.now());
        }
    }

    fn send_members(&self, mut members: Vec<Member>, is_paced: bool, turn: Option<Turn>) -> BoxFuture<'_, Findings> {
        async move {
            // A member that is dropped tries again by itself, and so learns of the limit that stops it.
            members.retain(|member| {
                member.flight.account.limit_on(&member.flight.request.plan, member.demand.priority).is_none()
            });
            let Some(lead) = members.iter().max_by_key(|member| member.demand.priority) else {
                return Findings::default();
            };
            let (flight, priority) = (lead.flight.clone(), lead.demand.priority);
            let batch = (members.len() > 1)
                .then(|| Batch::merge(&members.iter().map(|member| &*member.operation).collect::<Vec<_>>()));
            let merged = match &batch {
                Some(batch) => self.merged_request(&lead.request, batch),
                None => Ok((copy_of(&lead.request), flight.request.plan.clone())),
            };
            let Ok((request, plan)) = merged else { return self.send_halves(members, is_paced, Vec::new()).await };

            if is_paced {
                flight.account.charge_pace(&plan.costs, &[]);
            }
            drop(turn);
            let Ok(permit) = flight.account.admit(&plan, priority, &flight.actor).await else {
                // Fewer may still be affordable.
                return if batch.is_some() {
                    self.send_halves(members, is_paced, Vec::new()).await
                } else {
                    Findings::default()
                };
            };
            let now = self.clock.now();
            let departures: Vec<_> = members.iter().map(|member| member.flight.depart(&self.fence, now)).collect();
            if departures.iter().all(Option::is_none) {
                return Findings::default();
            }
            let result = self.exchange(permit, &plan, &flight.context, request, is_paced).await;
            let sent = Sent { members, departures };
            match (batch, result) {
                (Some(batch), Ok(exchange)) => self.share(sent, &batch, exchange, is_paced).await,
                (None, Ok(exchange)) => sent.answer_alone(exchange),
                (_, Err(error)) => sent.answer(|_, _| Err(error.clone())),
            }
        }
        .boxed()
    }

    fn merged_request(&self, template: &Request, batch: &Batch) -> Result<(Request, Arc<Plan>)> {
        let mut request = template.with_body(batch.body());
        request.headers.remove(header::CONTENT_LENGTH);
        let plan = self.dialect.classify(&request)?;
        Ok((request, Arc::new(plan)))
    }

    async fn share(&self, sent: Sent, batch: &Batch, mut exchange: Exchange, is_paced: bool) -> Findings {
        let size = sent.members.len();
        // Every member takes a root field, whatever it weighs.
        let share = |member: &Member| member.load.weight as f64 + 1.0;
        let whole: f64 = sent.members.iter().map(share).sum();
        sent.members.iter().for_each(|member| member.flight.spend(exchange.cost * share(member) / whole));
        exchange.reply.headers.remove(header::ETAG);
        let part = |reply: Reply, verdict: Verdict| {
            let request_id = exchange.request_id.clone();
            Ok(Exchange {
                reply,
                stream: None,
                verdict,
                request_id,
                cost: 0.0,
                took: exchange.took,
                batch_size: Some(size),
            })
        };

        if exchange.verdict == Verdict::TooHeavy || exchange.stream.is_some() {
            drop(exchange.stream.take());
            return Findings { was_too_heavy: true, ..self.send_halves(sent.members, is_paced, Vec::new()).await };
        }
        // These are about the server or the credential, so each member would have got the same, unless they name one.
        let split = batch.split(&exchange.reply.body);
        let names_nobody = matches!(&split, Split::Spoiled { suspects } if suspects.is_empty());
        let is_everyones = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&exchange.reply.status);
        if names_nobody && (exchange.verdict == Verdict::Transient || is_everyones) {
            return sent.answer(|_, _| part(exchange.reply.clone(), exchange.verdict.clone()));
        }
        let mut bodies = match split {
            Split::Answers(bodies) if exchange.reply.status == StatusCode::OK => bodies,
            Split::Answers(_) => return self.send_halves(sent.members, is_paced, Vec::new()).await,
            Split::Spoiled { suspects } => return self.send_halves(sent.members, is_paced, suspects).await,
        };
        let (served_roots, now) = (sent.roots(), self.clock.now());
        if exchange.took > SLOW {
            self.workable_size.remember(served_roots / 2, now);
        }
        sent.answer(|index, member| {
            let body = bodies.get_mut(index).map(std::mem::take).unwrap_or_default();
            let reply = exchange.reply.clone().with_body(Bytes::from(body.into_boxed_slice()));
            let verdict = self.dialect.interpret(&member.flight.request.plan, &reply, now).verdict;
            part(reply, verdict)
        });
        Findings { served_roots, ..Findings::default() }
    }

    /// Sends `suspects` each alone and the others together; with no suspects, the two halves.
    async fn send_halves(&self, members: Vec<Member>, is_paced: bool, suspects: Vec<usize>) -> Findings {
        let (half, mut parts) = (members.len() / 2, vec![Vec::new(), Vec::new()]);
        for (index, member) in members.into_iter().enumerate() {
            member.flight.requeue();
            match parts.get_mut(usize::from(suspects.is_empty() && index >= half)) {
                Some(part) if !suspects.contains(&index) => part.push(member),
                _ => parts.push(vec![member]),
            }
        }
        let all = join_all(parts.into_iter().map(|part| self.send_members(part, is_paced, None))).await;
        Findings {
            served_roots: all.iter().map(|part| part.served_roots).max().unwrap_or(0),
            was_too_heavy: all.iter().any(|part| part.was_too_heavy),
            has_culprit: all.iter().any(|part| part.has_culprit),
        }
    }
}

struct Sent {
    members: Vec<Member>,
    /// `None` for a member that nobody wanted any more.
    departures: Vec<Option<Departure>>,
}

impl Sent {
    fn roots(&self) -> usize {
        self.members.iter().map(|member| member.operation.root_count()).sum()
    }

    fn answer(self, mut result: impl FnMut(usize, &Member) -> Result<Exchange>) -> Findings {
        for (index, (member, departure)) in self.members.into_iter().zip(self.departures).enumerate() {
            if let Some(departure) = departure {
                let attempt = Attempt::Sent(departure, result(index, &member));
                let _ = member.result.send(attempt);
            }
        }
        Findings::default()
    }

    fn answer_alone(mut self, exchange: Exchange) -> Findings {
        let served_roots = if exchange.verdict == Verdict::Fine { self.roots() } else { 0 };
        let has_culprit = exchange.verdict == Verdict::TooHeavy;
        if let (Some(member), Some(Some(departure))) = (self.members.pop(), self.departures.pop()) {
            member.flight.request.goes_alone.store(has_culprit || would_spoil(&exchange), Relaxed);
            let _ = member.result.send(Attempt::Sent(departure, Ok(exchange)));
        }
        Findings { served_roots, was_too_heavy: false, has_culprit }
    }
}

/// Whether a query's own failure leaves no data, and so would take its companions' answers with it.
fn would_spoil(exchange: &Exchange) -> bool {
    let has_data = || {
        exchange
            .reply
            .json::<serde_json::Value>()
            .is_ok_and(|reply| reply.get("data").is_some_and(|data| !data.is_null()))
    };
    exchange.verdict == Verdict::Other && exchange.reply.status != StatusCode::UNAUTHORIZED && !has_data()
}
