//! How fast the queue takes writes, and whether a drain slows down as the queue grows.
//!
//! `cargo bench -p forgegate-tests --bench queue [-- ROWS...]`. The database is in Cargo's target directory, since a
//! temporary one may be in memory. The provider answers at once, so the figures are the queue's and the engine's.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use forgegate::queue::{Queue, Submitted, WriteFilter, WriteState};
use forgegate::{Config, Context, Forgegate};
use forgegate_testkit::{Answer, Call, Service, Simulator};
use futures_util::future::try_join_all;
use serde_json::json;

const CALLERS: u64 = 50;
const CONFIG: &str = "
upstreams:
  github:
    base_url: https://forge.test
    limits: { creations_per_minute: 1000000000, creations_per_hour: 1000000000, rest_points_per_minute: 1000000000 }
projects:
  app: { repo: octo/app, tracker: { plugin: github } }
queue: { max_rows: 1000000000 }
";

/// Refuses everything for an hour, or accepts every comment and counts it.
struct Provider(Option<Arc<AtomicU64>>);

impl Service for Provider {
    fn answer(&mut self, _: &Call) -> Answer {
        let Some(accepted) = &self.0 else { return Answer::empty(429).with_header("retry-after", 3600) };
        let id = accepted.fetch_add(1, Relaxed);
        Answer::json(201, &json!({ "id": id, "body": "text", "html_url": "https://forge.test/octo/app/issues/1" }))
    }
}

async fn open(provider: Provider, state: &std::path::Path) -> Queue {
    let provider = Simulator::new(provider, "https://forge.test".parse().unwrap(), Default::default());
    let builder = Forgegate::builder().config(&Config::parse(CONFIG).unwrap()).token("github", "benchmark");
    Queue::open(&builder.transport("github", Arc::new(provider)).build().unwrap(), state).await.unwrap()
}

/// Queues `rows` comments, ten to an issue, and says how long that took.
async fn fill(queue: &Queue, rows: u64) -> Duration {
    let (began, body) = (Instant::now(), "A comment of an ordinary length. ".repeat(10));
    let caller = |first| {
        let (app, body) = (queue.project("app").unwrap(), body.clone());
        tokio::spawn(async move {
            for row in (first..rows).step_by(CALLERS as usize) {
                let context = Context::default().with_idempotency_key(&row.to_string());
                let submitted = app.comment_on_issue(&context, &(row / 10 + 1).to_string(), &body).await;
                assert!(matches!(submitted, Ok(Submitted::Queued(_))), "{submitted:?}");
            }
        })
    };
    try_join_all((0..CALLERS).map(caller)).await.unwrap();
    began.elapsed()
}

async fn measure(rows: u64) {
    let state = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let queue = open(Provider(None), state.path()).await;
    let filled_in = fill(&queue, rows).await;
    queue.shutdown().await;

    // The limit is lifted: the stored cooldown is dropped, and a retry ends the pause.
    let store = forgegate::store::Sqlite::open(&state, Default::default()).await.unwrap();
    forgegate::store::SnapshotStore::save_snapshot(&store, "quota", "{}".into()).await.unwrap();
    let accepted = Arc::new(AtomicU64::new(0));
    let queue = open(Provider(Some(accepted.clone())), state.path()).await;
    let (first, began) = (queue.list(WriteFilter::default()).await.unwrap().swap_remove(0), Instant::now());
    queue.retry(&first.id).await.unwrap();
    while queue.summary().await.unwrap().depth > 0 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let drained_in = began.elapsed();
    let completed = queue.summary().await.unwrap().states.remove(&WriteState::Completed);
    assert_eq!((accepted.load(Relaxed), completed), (rows, Some(rows)));
    queue.shutdown().await;

    let (rate, cost) = (rows as f64 / filled_in.as_secs_f64(), drained_in.as_secs_f64() * 1000.0 / rows as f64);
    println!("| {rows} | {rate:.0} | {cost:.2} ms |");
}

#[tokio::main]
async fn main() {
    let sizes: Vec<u64> = std::env::args().filter_map(|rows| rows.parse().ok()).collect();
    println!("| Rows | Durable enqueues a second, {CALLERS} callers | Drain, per row |\n|---|---|---|");
    for rows in if sizes.is_empty() { vec![10_000, 100_000] } else { sizes } {
        measure(rows).await;
    }
}
