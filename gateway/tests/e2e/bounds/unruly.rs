//! A provider that misbehaves as the request's `do` parameter says.

use std::future::ready;
use std::time::Duration;

use bytes::Bytes;
use forgegate::transport::Body;
use forgegate::{Error, ErrorKind};
use forgegate_testkit::{Answer, Call, Service};
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::MIB;

pub(super) struct Unruly;

impl Service for Unruly {
    fn answer(&mut self, call: &Call) -> Answer {
        let first_chunk = || stream::once(ready(Ok(Bytes::from_static(b"{"))));
        let answer = match call.query("do").unwrap_or_default().as_str() {
            "hang" => Answer::empty(200).with_latency(Duration::from_secs(3600)),
            "stall" => Answer::new(200, Body::stream(first_chunk().chain(stream::pending()))),
            "cut" => {
                let cut = stream::once(async {
                    // The head and the first chunk leave meanwhile.
                    tokio::task::yield_now().await;
                    Err(Error::new(ErrorKind::Interrupted, "cut"))
                });
                Answer::new(200, Body::stream(first_chunk().chain(cut)))
            }
            "garbage" => Answer::new(200, &b"\x1f\x8b\xff{"[..]).with_header("content-encoding", "gzip"),
            "fail" => Answer::text(503, "<html>"),
            "limit" => Answer::empty(429).with_header("retry-after", 1),
            "flood" => {
                let chunks = 16 * call.query("mib").unwrap().parse::<usize>().unwrap();
                let chunks = stream::repeat(Bytes::from(vec![b'x'; MIB / 16])).take(chunks);
                Answer::new(200, Body::stream(chunks.map(Ok)))
            }
            _ => Answer::json(200, &json!({ "url": call.link("/user"), "data": {}, "body": "x".repeat(1000) })),
        };
        let quota = [("x-ratelimit-limit", 5000), ("x-ratelimit-remaining", 4999)];
        let quota = quota.into_iter().chain([("x-ratelimit-reset", call.now.timestamp() / 60 * 60 + 60)]);
        quota.fold(answer, |answer, (name, value)| answer.with_header(name, value))
    }
}
