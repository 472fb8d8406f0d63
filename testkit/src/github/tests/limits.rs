use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::future::join_all;
use serde_json::json;

use super::{Caller, START, body, demo, pass};
use crate::github::{ACCOUNT, Latency, OTHER_TOKEN, READ_ONLY_TOKEN, Resource, SECOND_TOKEN, TOKEN};

const PULL: &str = "/repos/octo/app/pulls/1";
const VIEWER: &str = "{ viewer { login } }";

#[tokio::test(start_paused = true)]
async fn the_tokens_of_an_account_share_a_window_that_opens_with_the_first_request() {
    let github = demo().start();
    github.state().limits.core = 2;
    let mona = Caller(&github, TOKEN);
    pass(100).await;
    assert_eq!(mona.get(PULL).await.header("x-ratelimit-remaining"), Some("1"));
    pass(100).await;
    assert_eq!(Caller(&github, SECOND_TOKEN).get(PULL).await.status, 200);

    let refused = mona.get(PULL).await;
    assert_eq!((refused.status.as_u16(), refused.header("x-ratelimit-remaining")), (403, Some("0")));
    assert_eq!(refused.header("x-ratelimit-reset"), Some(&*(START + 3700).to_string()));
    let resources = &body(&mona.get("/rate_limit").await)["resources"];
    assert_eq!((&resources["core"]["used"], &resources["search"]["remaining"]), (&json!(2), &json!(30)));
    assert_eq!(Caller(&github, OTHER_TOKEN).get(PULL).await.status, 200);
    assert_eq!(mona.get("/search/issues?q=export").await.header("x-ratelimit-resource"), Some("search"));

    pass(3499).await;
    assert_eq!(mona.get(PULL).await.status, 403);
    pass(1).await;
    assert_eq!(mona.get(PULL).await.status, 200);
    assert_eq!(github.totals().refusals, 2);
}

#[tokio::test(start_paused = true)]
async fn an_exhausted_graphql_budget_is_a_200_until_the_reset_that_was_set() {
    let github = demo().start();
    let mona = Caller(&github, TOKEN);
    github.state().exhaust(ACCOUNT, Duration::from_secs(7));
    let refused = mona.query(VIEWER, json!({})).await;
    assert_eq!((refused.status.as_u16(), &body(&refused)["errors"][0]["type"]), (200, &json!("RATE_LIMITED")));
    assert_eq!(refused.header("x-ratelimit-reset"), Some(&*(START + 7).to_string()));
    pass(7).await;
    assert_eq!(mona.query(VIEWER, json!({})).await.header("x-ratelimit-remaining"), Some("4999"));
}

#[tokio::test(start_paused = true)]
async fn a_304_is_free_and_its_tag_belongs_to_one_token_and_one_state() {
    let github = demo().start();
    let first = Caller(&github, TOKEN).get(PULL).await;
    let validator = [("if-none-match", first.header("etag").unwrap())];
    let again = async |token| Caller(&github, token).send_with("GET", PULL, &json!(null), &validator).await.status;
    assert_eq!(again(TOKEN).await, 304);
    assert_eq!(github.state().remaining(ACCOUNT, Resource::Core), 4999);
    assert_eq!(again(SECOND_TOKEN).await, 200);
    github.state().world.pull_mut("octo/app", 1).unwrap().head.push();
    assert_eq!(again(TOKEN).await, 200);
}

#[tokio::test(start_paused = true)]
async fn one_request_too_many_in_flight_blocks_the_account_for_a_minute() {
    let github = demo().start();
    github.state().latency.base = Duration::from_secs(1);
    let mona = Caller(&github, TOKEN);
    let replies = join_all((0..101).map(|_| mona.get(PULL))).await;
    let refused: Vec<_> = replies.iter().filter(|reply| reply.status == 403).collect();
    assert_eq!(refused.len(), 1);
    assert_eq!(refused[0].header("retry-after"), Some("60"));
    assert_eq!(mona.query(VIEWER, json!({})).await.header("retry-after"), Some("59"));
    pass(58).await;
    assert_eq!(mona.get(PULL).await.status, 200);
}

#[tokio::test(start_paused = true)]
async fn points_are_counted_per_endpoint_and_a_write_costs_five() {
    let github = demo().start();
    github.state().limits.rest_points_per_minute = 6;
    github.state().limits.graphql_points_per_minute = 1;
    let (mona, hubot) = (Caller(&github, TOKEN), Caller(&github, OTHER_TOKEN));
    assert_eq!(mona.send("PATCH", PULL, json!({"title": "New"})).await.status, 200);
    assert_eq!(mona.get("/repos/octo/app/pulls/2").await.status, 200);
    assert_eq!(mona.get("/repos/octo/app/issues/9").await.status, 200);
    assert_eq!(mona.get("/repos/octo/app/pulls/3").await.status, 403);

    assert_eq!(hubot.query(VIEWER, json!({})).await.status, 200);
    pass(60).await;
    assert_eq!(hubot.query(VIEWER, json!({})).await.status, 200);
    assert_eq!(hubot.query(VIEWER, json!({})).await.status, 403);
}

#[tokio::test(start_paused = true)]
async fn content_creation_is_limited_per_minute_and_per_hour() {
    let github = demo().start();
    let mona = Caller(&github, TOKEN);
    for _ in 0..80 {
        assert_eq!(mona.comment().await.status, 201);
    }
    assert!(body(&mona.comment().await)["message"].as_str().unwrap().contains("content creation"));
    pass(60).await;
    for _ in 80..500 {
        assert_eq!(mona.comment().await.status, 201);
        pass(1).await;
    }
    assert_eq!(mona.comment().await.status, 403);
    assert_eq!(github.state().world.item("octo/app", 9).unwrap().comments.len(), 501);
}

#[tokio::test(start_paused = true)]
async fn large_documents_take_longer_and_then_fail_and_response_time_can_be_limited() {
    let mut github = demo();
    github.latency = Latency { base: Duration::from_secs(1), per_root: Duration::from_secs(2) };
    github.limits.max_roots = 1;
    github.limits.response_time_per_minute = Some(Duration::from_secs(10));
    let github = github.start();
    let mona = Caller(&github, TOKEN);
    assert_eq!(mona.query("{ a: viewer { login } b: viewer { login } }", json!({})).await.status, 502);
    assert_eq!(github.clock().now().timestamp(), START + 5);
    assert_eq!(mona.query(VIEWER, json!({})).await.header("x-ratelimit-used"), Some("2"));
    assert_eq!(mona.query(VIEWER, json!({})).await.status, 403);
}

#[tokio::test(start_paused = true)]
async fn a_forced_secondary_limit_may_name_no_wait_and_spends_nothing() {
    let github = demo().start();
    github.state().block(ACCOUNT, Duration::from_secs(5), false);
    let refused = Caller(&github, TOKEN).comment().await;
    assert_eq!((refused.status.as_u16(), refused.header("retry-after")), (403, None));
    assert_eq!(refused.header("x-ratelimit-remaining"), Some("5000"));
    pass(5).await;
    assert_eq!(Caller(&github, TOKEN).comment().await.status, 201);
}

#[tokio::test(start_paused = true)]
async fn a_token_does_only_what_it_may() {
    let github = demo().start();
    assert_eq!(Caller(&github, READ_ONLY_TOKEN).comment().await.status, 403);
    assert_eq!(Caller(&github, "").comment().await.status, 401);
    assert_eq!(Caller(&github, OTHER_TOKEN).get("/repos/octo/secret").await.status, 404);
    assert_eq!(Caller(&github, TOKEN).get("/repos/octo/secret").await.status, 200);
    github.state().revoke_token(TOKEN);
    let revoked = Caller(&github, TOKEN).get(PULL).await;
    assert_eq!((revoked.status.as_u16(), revoked.header("x-ratelimit-limit")), (401, Some("60")));
}

#[tokio::test(start_paused = true)]
async fn an_installation_token_needs_a_timely_jwt_and_lasts_an_hour() {
    let github = demo().start();
    let trade = async |lasts: i64| {
        let parts = [json!({"alg": "RS256"}), json!({"iss": "7", "iat": START - 60, "exp": START + lasts}), json!(1)];
        let jwt = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        Caller(&github, &jwt).send("POST", "/app/installations/3/access_tokens", json!({})).await
    };
    assert_eq!(trade(601).await.status, 401);
    assert_eq!(trade(0).await.status, 401);
    let issued = body(&trade(540).await);
    let app = Caller(&github, issued["token"].as_str().unwrap());
    pass(3599).await;
    assert_eq!(body(&app.comment().await)["user"]["login"], "app-3[bot]");
    pass(1).await;
    assert_eq!(app.get(PULL).await.status, 401);
}
