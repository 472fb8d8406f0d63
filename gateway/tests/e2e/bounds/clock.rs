//! A system clock that jumps, as after a suspend or a correction.

use std::fs;
use std::time::Duration;

use forgegate_testkit::Answer;
use serde_json::json;
use tokio::time::sleep;

use crate::harness::{Home, finish};
use crate::scripted::{config, echo};

#[tokio::test]
#[ignore = "needs faketime"]
async fn a_jump_of_the_clock_neither_keeps_old_data_nor_lengthens_a_limit() {
    let (upstream, server) = echo("https://api.github.com").await;
    let home = Home::new(config(&server, json!({})));
    let library = finish(home.command("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])).await.success();
    let offset = home.write("offset", "+0");
    let jump = |to: &str| fs::rename(home.write("next", to), &offset).unwrap();
    let mut serve = home.forgegate(&["serve"]);
    serve.env("LD_PRELOAD", library.trim()).env("FAKETIME_TIMESTAMP_FILE", &offset);
    let gateway = home.serve_as(serve.envs([("FAKETIME_NO_CACHE", "1"), ("DONT_FAKE_MONOTONIC", "1")])).await;
    let read = async |max_age: u32| {
        let request = gateway.get("/github/user").header("cache-control", format!("max-age={max_age}"));
        (request.header("prefer", "wait=30").send().await.unwrap().status().as_u16(), upstream.totals().calls)
    };
    assert_eq!([read(600).await, read(600).await], [(200, 1); 2]);

    jump("+8h");
    assert_eq!([read(600).await, read(600).await], [(200, 2); 2]);

    jump("-8h");
    sleep(Duration::from_millis(1100)).await;
    assert_eq!(read(1).await, (200, 3), "the answer did not age");

    // The gateway's time is now hours ahead of the provider's, and the system's is hours behind.
    upstream.replace(1, |call| {
        let spent = Answer::json(403, &json!({ "message": "API rate limit exceeded" }));
        let spent = spent.with_header("x-ratelimit-limit", 5000).with_header("x-ratelimit-remaining", 0);
        Some(spent.with_header("x-ratelimit-reset", call.now.timestamp() + 3))
    });
    assert_eq!(read(0).await, (200, 5));
    let calls = upstream.received();
    assert!(calls[4].now.timestamp() >= calls[3].now.timestamp() + 3, "it did not wait for the reset");
}
