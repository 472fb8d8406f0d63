//! The rewriting of links, through an engine: a reply's headers, and its body.

#![no_main]

use std::sync::{Arc, LazyLock, Mutex};

use forgegate::transport::{Reply, Request, Response, StatusCode, Transport};
use forgegate::{Context, Engine, Result};
use forgegate_fuzz::{DIALECTS, ROOT, header_map, parts};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

const GATEWAY: &str = "http://localhost:1/forge~actor";

static REPLY: Mutex<Option<Reply>> = Mutex::new(None);
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
static ENGINES: LazyLock<Vec<Engine>> = LazyLock::new(|| {
    DIALECTS
        .iter()
        .map(|dialect| Engine::builder("forge", dialect.clone(), Arc::new(Canned)).build().unwrap())
        .collect()
});

struct Canned;

#[async_trait::async_trait]
impl Transport for Canned {
    async fn send(&self, _: &Context, _: Request) -> Result<Response> {
        Ok(REPLY.lock().unwrap().clone().unwrap().into())
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| RUNTIME.block_on(relay(input)));

async fn relay(input: &[u8]) {
    let [head, body] = parts(input);
    let mut headers = header_map(head);
    headers.insert("content-type", "application/json".parse().unwrap());
    *REPLY.lock().unwrap() = Some(Reply::new(StatusCode::OK, headers, body.to_vec().into()));
    // A new account for each input, so that none is answered from the cache or waits for a budget.
    let mut request = Request::get(format!("{ROOT}/user").parse().unwrap());
    request.account = Some(format!("{:?}", std::time::Instant::now()).into());
    let engine = &ENGINES[input.len() % ENGINES.len()];
    let context = Context::default().with_max_wait(std::time::Duration::ZERO);
    let Ok(reply) = engine.relay(&context, request, GATEWAY).await else { return };
    let rewritten = reply.collect(usize::MAX).await.unwrap().body;

    let restored = |bytes| String::from_utf8_lossy(bytes).replace(GATEWAY, ROOT);
    assert_eq!(restored(&rewritten), restored(body), "more than the root changed");
    let is_json = |bytes| serde_json::from_slice::<Value>(bytes).is_ok();
    assert!(is_json(&rewritten) || !is_json(body));
}
