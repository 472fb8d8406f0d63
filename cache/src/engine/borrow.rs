//! The answers that the members of a cluster lend each other, each sealed under a key from its credential.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use chacha20poly1305::aead::{Aead, Generate, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use chrono::{DateTime, Utc};
use forgegate_core::TimeExt;
use forgegate_core::provider::Access;
use forgegate_core::transport::{HeaderName, HeaderValue, Reply, Request, StatusCode};
use serde::{Deserialize, Serialize};

use super::Inner;
use super::classify::{Classified, Key};
use super::entry::{Departure, Entry};
use super::membership::Membership;
use crate::cluster::{CLOCK_ERROR, Link};

const LARGEST_BODY: usize = 1 << 20;
/// Past this, asking the provider is the quicker way.
const LOOKUP_TIME: Duration = Duration::from_millis(200);

/// What is sealed with a body, on a line before it.
#[derive(Serialize, Deserialize)]
struct Cover {
    /// By the database's clock.
    fetched_at: DateTime<Utc>,
    request_id: Option<Arc<str>>,
    headers: Vec<(String, String)>,
}

impl Inner {
    fn lenders(&self, request: &Classified) -> Option<&Membership> {
        let is_shared = matches!(request.plan.access, Access::Read(_));
        self.membership.get().filter(|membership| is_shared && membership.link.shares_answers())
    }

    /// Takes another member's answer into the cache, if it has a newer one.
    pub(super) async fn borrow(&self, classified: &Classified, request: &Request) -> bool {
        self.try_borrow(classified, request).await.is_some()
    }

    async fn try_borrow(&self, classified: &Classified, request: &Request) -> Option<()> {
        let (membership, Access::Read(class)) = (self.lenders(classified)?, classified.plan.access) else {
            return None;
        };
        let (held, common) = (self.entries.get(&classified.key), self.quota.common_clock());
        let after =
            held.as_ref().map_or(DateTime::UNIX_EPOCH, |held| common.of_local(held.departure.at).plus(CLOCK_ERROR));
        let lookup = tokio::time::timeout(LOOKUP_TIME, membership.link.state.answer(&classified.key, after));
        let sealed = lookup.await.ok()?.ok()??;
        let (cover, mut reply) = open(&self.classifier.secret_of(request), &classified.key, &sealed)?;

        let at = self.clock.now().checked_sub_signed((common.now() - cover.fetched_at).max(Default::default()))?;
        let departure = Departure { stamp: membership.stamp_at(cover.fetched_at - CLOCK_ERROR), at };
        let lessons = self.dialect.learn(request, &classified.plan, &reply);
        let keep = self.keep(&classified.plan, class, &mut reply, departure, lessons, held.as_deref());
        let entry =
            Entry { reply, request_id: cover.request_id, departure, keep: Some(keep), rebased: OnceLock::new() };
        self.entries.put(classified.key, &Arc::new(entry));
        Some(())
    }

    /// Offers `entry` to the other members in the background, or withdraws their answer if it is not one to keep.
    pub(super) fn lend(&self, classified: &Classified, request: &Request, entry: &Arc<Entry>) {
        let Some(Membership { link, .. }) = self.lenders(classified) else { return };
        let Ok(room) = link.uploads.clone().try_acquire_owned() else { return };
        let (state, key, secret) = (link.state.clone(), classified.key, self.classifier.secret_of(request));
        let (entry, fetched_at) = (entry.clone(), self.quota.common_clock().of_local(entry.departure.at));
        link.spawn(async move {
            let is_kept = entry.keep.is_some() && entry.reply.body.len() <= LARGEST_BODY;
            // If this fails, another member pays for the answer again.
            let _ = match is_kept.then(|| seal(&secret, &key, fetched_at, &entry)).flatten() {
                Some(sealed) => Link::timely(state.keep_answer(&key, fetched_at, &sealed)).await,
                None => Link::timely(state.drop_answer(&key)).await,
            };
            drop(room);
        });
    }
}

/// A random nonce, and then the cover and the body, encrypted and bound to `key`.
fn seal(secret: &Key, key: &Key, fetched_at: DateTime<Utc>, entry: &Entry) -> Option<Vec<u8>> {
    let headers = entry.reply.headers.iter();
    let headers =
        headers.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned()))).collect();
    let cover = serde_json::to_vec(&Cover { fetched_at, request_id: entry.request_id.clone(), headers }).ok()?;
    let (nonce, plain) = (XNonce::try_generate().ok()?, [&cover, &b"\n"[..], &entry.reply.body].concat());
    let sealed = XChaCha20Poly1305::new(secret.into()).encrypt(&nonce, Payload { msg: &plain, aad: key }).ok()?;
    Some([nonce.as_slice(), &sealed].concat())
}

fn open(secret: &Key, key: &Key, sealed: &[u8]) -> Option<(Cover, Reply)> {
    let (nonce, msg) = sealed.split_first_chunk::<24>()?;
    let mut plain =
        Bytes::from(XChaCha20Poly1305::new(secret.into()).decrypt(nonce.into(), Payload { msg, aad: key }).ok()?);
    let cover: Cover = serde_json::from_slice(&plain.split_to(memchr::memchr(b'\n', &plain)? + 1)).ok()?;
    let header =
        |(name, value): &(String, String)| Some((name.parse::<HeaderName>().ok()?, value.parse::<HeaderValue>().ok()?));
    let headers = cover.headers.iter().filter_map(header).collect();
    Some((cover, Reply::new(StatusCode::OK, headers, plain)))
}
