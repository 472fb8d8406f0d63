//! What is kept of a reply.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use forgegate_core::Source;
use forgegate_core::provider::{Access, DataClass, Head, Lessons, Part, Plan, Tag, Verdict};
use forgegate_core::transport::{Reply, Request, StatusCode, header};
use parking_lot::Mutex;

use super::Inner;
use super::entry::{Departure, Entry, Keep, headers_to_store};
use super::flight::{Answer, Flight};
use super::send::Exchange;

impl Inner {
    /// Turns `exchange` into an answer, learns from it, and stores it or drops what it disproves.
    /// `held` is the entry whose ETag was sent.
    pub(super) fn land(
        &self,
        flight: &Flight,
        request: &Request,
        departure: Departure,
        held: Option<Arc<Entry>>,
        exchange: Exchange,
    ) -> Arc<Answer> {
        let Exchange { reply, stream, verdict, request_id, cost, batch_size, .. } = exchange;
        let plan = &flight.request.plan;
        flight.spend(cost);
        let (mut reply, source) = match &held {
            Some(held) if reply.status == StatusCode::NOT_MODIFIED => {
                (confirmed(&held.reply, &reply), Source::Revalidated)
            }
            _ => (reply, if batch_size.is_some() { Source::Batched } else { Source::Upstream }),
        };

        let is_whole = reply.status.is_success() && stream.is_none();
        let lessons = if is_whole { self.dialect.learn(request, plan, &reply) } else { Lessons::default() };
        let keep = match plan.access {
            Access::Read(class) | Access::Lookup(class)
                if is_whole && verdict == Verdict::Fine && reply.status == StatusCode::OK =>
            {
                Some(self.keep(plan, class, &mut reply, departure, lessons, held.as_deref()))
            }
            access => {
                self.fence.learn(lessons.aliases);
                self.outdate(if access == Access::Write { &lessons.tags } else { &[] });
                None
            }
        };

        if keep.is_some() {
            flight.request.goes_alone.store(false, Relaxed);
        }
        let is_outage = verdict == Verdict::Transient || reply.status.is_server_error();
        let entry = Arc::new(Entry {
            reply,
            request_id: request_id.map(Into::into),
            departure,
            keep,
            rebased: OnceLock::new(),
        });
        if flight.request.is_cacheable() && !is_outage {
            flight.request.is_unstorable.store(entry.keep.is_none(), Relaxed);
            self.entries.put(flight.request.key, &entry);
            self.lend(&flight.request, request, &entry);
        }
        let stream = stream.map(|body| Mutex::new(Some(body)));
        Arc::new(Answer { entry, stream, source, batch_size, verdict: verdict.as_str(), is_outage })
    }

    /// Learns from a good `reply` to a read, and works out how it is kept. `held` is the answer that it replaces.
    pub(super) fn keep(
        &self,
        plan: &Plan,
        class: DataClass,
        reply: &mut Reply,
        departure: Departure,
        lessons: Lessons,
        held: Option<&Entry>,
    ) -> Keep {
        let Lessons { tags, aliases, max_ttl, index_lag, distrust_etag, .. } = lessons;
        self.fence.learn(aliases);
        let dependencies = self.fence.dependencies(plan.tags.iter().chain(&tags));
        // An answer that is outdated already may name a head that has been replaced.
        if let Some(head) = head_in(plan, &tags).filter(|_| self.fence.stands(&dependencies, departure.stamp)) {
            self.fence.learn_head(&head);
        }
        let max_ttl = max_ttl.or(index_lag.filter(|_| held.is_some_and(|held| !self.stands(held))));
        if let Some(held) = held.filter(|held| held.reply.body != reply.body && max_ttl.is_none()) {
            self.hooks.doubt(held, &self.fence, self.clock.now());
        }
        reply.headers = headers_to_store(&reply.headers);
        let ttl = self.settings.ttl(class, &dependencies.repositories).min(max_ttl.unwrap_or(Duration::MAX));
        Keep { class, ttl, dependencies, can_revalidate: !distrust_etag, is_unsettled: max_ttl.is_some() }
    }
}

/// The head that a read of one item showed.
fn head_in(plan: &Plan, learned: &[Tag]) -> Option<Head> {
    let mut commits = learned.iter().filter(|tag| matches!(tag.part, Part::Commit(_)));
    match (plan.tags.as_slice(), commits.next(), commits.next()) {
        ([pull], Some(commit), None) => Some(Head::new(pull.clone(), commit.clone())),
        _ => None,
    }
}

/// `stored`, with the headers that a 304 brought up to date.
fn confirmed(stored: &Reply, not_modified: &Reply) -> Reply {
    let mut reply = stored.clone();
    let mut news = not_modified.headers.clone();
    // The 304 may spell the ETag another way, and describes no body.
    for name in [header::ETAG, header::CONTENT_TYPE, header::CONTENT_LENGTH, header::CONTENT_ENCODING] {
        news.remove(name);
    }
    reply.headers.extend(news);
    reply
}
