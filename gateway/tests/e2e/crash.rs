//! Writes through gateways that are killed at random moments, while limits come and go and replies get lost.
//!
//! `FORGEGATE_CRASH_WRITES` sets the size, with a kill for every ten writes, and `FORGEGATE_CRASH_SEED` the seed.

use std::collections::BTreeMap;
use std::time::Duration;

use forgegate_testkit::github::{ACCOUNT, Resource};
use futures_util::future::join_all;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Gateway, signal};
use crate::queue::{Stage, drained, opted_in};
use crate::scripted::config;

const CLIENTS: usize = 10;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}

/// Sends numbered writes to a target of its own, each with the same key until it has an answer.
struct Client {
    repo: String,
    opens_issues: bool,
    /// The status and the row of each write that was answered.
    answers: Vec<(u16, Option<String>)>,
}

impl Client {
    async fn send_up_to(&mut self, count: usize, gateway: &Gateway) {
        while self.answers.len() < count {
            let (text, tail) = (self.answers.len().to_string(), if self.opens_issues { "" } else { "/1/comments" });
            let (path, key) = (format!("/github/repos/{}/issues{tail}", self.repo), format!("{} {text}", self.repo));
            let Ok(reply) = opted_in(gateway, &path, &key, &json!({ "title": text, "body": text })).send().await else {
                return;
            };
            let id = reply.headers().get("forgegate-queue-id").map(|id| id.to_str().unwrap().to_owned());
            self.answers.push((reply.status().as_u16(), id));
        }
    }

    /// The numbers of its writes that took effect, in order.
    fn landed(&self, stage: &Stage) -> Vec<usize> {
        let github = stage.github.state();
        let (first, opened) = github.world.repo(&self.repo).unwrap().items().split_first().unwrap();
        let texts = opened.iter().map(|issue| &issue.title).chain(first.comments.iter().map(|comment| &comment.body));
        texts.map(|text| text.parse().unwrap()).collect()
    }
}

async fn rows(gateway: &Gateway) -> Vec<Value> {
    let (mut rows, mut after) = (Vec::new(), json!(0));
    while !after.is_null() {
        let page = gateway.api(&format!("/api/queue?limit=1000&after={after}")).await;
        rows.extend(page["writes"].as_array().unwrap().iter().cloned());
        after = page["next"].clone();
    }
    rows
}

/// A stage where the limits on creation, which count by the minute and the hour, do not hold the test up.
async fn stage(clients: &[Client]) -> Stage {
    let (stage, plenty) = (Stage::new(json!({})).await, 1_000_000);
    let mut config = config(&stage.server, json!({}));
    config["upstreams"]["github"]["limits"] =
        json!({ "creations_per_minute": plenty, "creations_per_hour": plenty, "rest_points_per_minute": plenty });
    stage.home.write_config(".config/forgegate/config.yaml", config);
    let mut github = stage.github.state();
    let limits = &mut github.limits;
    (limits.creations_per_minute, limits.creations_per_hour, limits.rest_points_per_minute) = (plenty, plenty, plenty);
    limits.window = Duration::from_secs(2);
    github.latency.base = Duration::from_millis(10);
    clients.iter().for_each(|client| _ = github.world.add_repo(&client.repo).add_issue("First"));
    drop(github);
    stage
}

#[tokio::test]
#[ignore = "takes a quarter of a minute, since leases must run out"]
async fn no_acknowledged_write_is_lost_or_sent_twice_however_often_the_gateway_is_killed() {
    let (writes, seed) = (setting("FORGEGATE_CRASH_WRITES", 100) as usize, setting("FORGEGATE_CRASH_SEED", 1));
    let (each, mut random) = (writes / CLIENTS, fastrand::Rng::with_seed(seed));
    let client = |n| Client { repo: format!("crash/r{n}"), opens_issues: n % 2 == 0, answers: Vec::new() };
    let mut clients: Vec<_> = (0..CLIENTS).map(client).collect();
    let stage = stage(&clients).await;

    for life in 1..=each {
        if life % 10 == 6 {
            stage.github.state().set_budget(ACCOUNT, Resource::Core, random.u64(0..3), Duration::from_secs(2));
        }
        stage.github.drop_replies(random.usize(..4) / 3, |call| call.method == Method::POST);
        let (gateway, lifetime) = (stage.home.serve().await, Duration::from_millis(random.u64(..600)));
        // Most of a life is idle, so half of the kills come as some request arrives rather than by the clock.
        let last_call = if random.bool() { stage.github.totals().calls + random.u64(1..12) } else { u64::MAX };
        let kill = async {
            let _ = tokio::time::timeout(lifetime, async {
                while stage.github.totals().calls < last_call {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            })
            .await;
            signal(gateway.pid, Signal::KILL);
        };
        tokio::join!(kill, join_all(clients.iter_mut().map(|client| client.send_up_to(life, &gateway))));
        assert_eq!(gateway.ended().await, None);
    }
    let gateway = stage.home.serve().await;
    join_all(clients.iter_mut().map(|client| client.send_up_to(each, &gateway))).await;
    drained(&gateway).await;

    let (all, mut unsent, mut tally) = (rows(&gateway).await, Vec::new(), BTreeMap::<String, usize>::new());
    for client in &clients {
        let (landed, rows) = (
            client.landed(&stage),
            all.iter().filter(|row| row["target"].as_str().unwrap().split('#').next() == Some(&client.repo)),
        );
        let rows: Vec<_> = rows.collect();
        assert!(landed.is_sorted_by(|a, b| a < b), "{} has a duplicate or is out of order: {landed:?}", client.repo);
        assert_eq!((rows.len(), client.answers.len()), (each, each), "one row and one answer for each write");
        for (number, (row, (status, id))) in rows.into_iter().zip(&client.answers).enumerate() {
            let (state, has_landed) = (row["state"].as_str().unwrap(), landed.contains(&number));
            assert!(*status == 502 || row["id"].as_str() == id.as_deref(), "{status} named another row than {row}");
            match (status, state, has_landed) {
                (201 | 202, "completed", true) | (202 | 502, "outcome_unknown", true) => {}
                (202 | 502, "outcome_unknown", false) => unsent.push(row["id"].as_str().unwrap()),
                _ => panic!("answered {status}, landed: {has_landed}, {row}"),
            }
            *tally.entry(format!("{status} {state}{}", if has_landed { "" } else { ", not landed" })).or_default() += 1;
        }
    }
    println!("seed {seed}, {writes} writes, {each} kills, {} refusals: {tally:#?}", stage.github.totals().refusals);
    assert!(all.iter().any(|row| row["state"] == "completed"));

    // A kill before the request, or a lost refusal, cannot be told from a lost success, so a person looks and retries.
    stage.github.clear_faults();
    for id in unsent {
        stage.home.run(&["queue", "retry", id]).await.success();
    }
    drained(&gateway).await;
    for client in &clients {
        let mut landed = client.landed(&stage);
        landed.sort_unstable();
        assert_eq!(landed, (0..each).collect::<Vec<_>>(), "{}", client.repo);
    }
}
