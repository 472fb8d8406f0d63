use forgegate_cache::CacheOutcome;
use forgegate_core::Context;
use forgegate_testkit::github::{Resource, TOKEN};
use forgegate_tests::gh;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn each_call_leaves_one_record_without_its_token() {
    let rig = Rig::new();
    rig.ask_all([pull(1), pull(1)]).await;
    rig.ask(pull(1)).await;
    rig.send(&latest(), pull(1)).await.unwrap();
    rig.leave(Resource::Core, 0, 600).await;
    rig.refusal(&impatient(), pull(2)).await;

    let mut records = rig.ledger.records_after(0);
    records[..2].sort_by_key(|record| record.cache != CacheOutcome::Miss);
    let rows: Vec<_> = records.iter().map(|it| (it.cache.as_str(), &*it.classification, it.cost)).collect();
    let fine = |cache, cost| (cache, "fine", cost);
    let served =
        [fine("miss", 1.0), fine("coalesced", 0.0), fine("hit", 0.0), fine("revalidated", 0.0), fine("bypass", 1.0)];
    assert_eq!(rows, [&served[..], &[("miss", "primary_limit", 0.0)]].concat());
    let first = &records[0];
    assert_eq!(
        (&*first.endpoint, first.remaining, first.status),
        ("/repos/{owner}/{repo}/pulls/{number}", Some(4999), Some(200))
    );
    assert!(first.request_id.is_some() && !serde_json::to_string(&records).unwrap().contains(TOKEN));
}

#[tokio::test(start_paused = true)]
async fn a_batchs_cost_is_split_among_its_actors() {
    let rig = Rig::new();
    let calls = (1..=20).map(|number| rig.spawn(&Context::new(&format!("agent-{number}")), gh::view(number)));
    futures_util::future::join_all(calls).await;
    let usage = rig.ledger.usage();
    let total: f64 = usage.actors.iter().map(|actor| actor.tally.cost).sum();
    assert!((total - rig.github.totals().cost as f64).abs() < 1e-9, "{total} points were booked");
    assert!(usage.actors.len() == 20 && usage.actors.iter().all(|actor| actor.tally.cost > 0.0));
    assert_eq!(usage.totals.saved.total(), 20 - rig.calls());
}
