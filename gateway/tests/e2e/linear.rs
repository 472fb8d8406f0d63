//! The Linear SDK, through the gateway.

use forgegate::Clock;
use forgegate_testkit::Simulator;
use forgegate_testkit::conformance::{Fixture, IssueSeed};
use forgegate_testkit::linear::{API_KEY, LinearService};
use serde_json::json;

use crate::harness::{Home, finish};

/// Runs `script` under `forgegate run`, with `linear` as its client, and gives what it prints.
async fn run_sdk(linear: &Simulator<LinearService>, script: &str) -> String {
    let server = linear.serve().await.unwrap();
    let home = Home::new(json!({ "upstreams": { "linear": { "base_url": server.url().as_str() } } }));
    let script = format!(
        r#"const sdk = require("@linear/sdk");
        const linear = new sdk.LinearClient({{ apiKey: "{API_KEY}", apiUrl: new URL(process.env.LINEAR_API_URL).href }});
        (async () => {{ {script} }})();"#
    );
    finish(&mut home.forgegate(&["run", "--", "node", "-e", &script])).await.success()
}

fn with_issues(count: usize) -> Simulator<LinearService> {
    let linear = LinearService::simulator(Clock::default());
    for number in 1..=count {
        linear.state().add_issue(&IssueSeed::builder(format!("Issue {number}")).build());
    }
    linear
}

#[tokio::test]
#[ignore = "needs node with @linear/sdk"]
async fn the_sdk_pages_and_reads_its_own_writes() {
    let script = r#"
const page = await linear.issues({ first: 2 });
while (page.pageInfo.hasNextPage) await page.fetchNext();
const issue = await linear.issue("ENG-1");
await linear.updateIssue(issue.id, { title: "Renamed" });
const before = await issue.comments();
await linear.createComment({ issueId: "ENG-1", body: "Hello" });
const after = await issue.comments();
console.log(page.nodes.length, (await linear.issue("ENG-1")).title, before.nodes.length, after.nodes[0].body);
for (const each of page.nodes) await each.state;
"#;
    let linear = with_issues(5);
    assert_eq!(run_sdk(&linear, script).await, "5 Renamed 0 Hello\n");
    let states = linear.received().iter().filter(|call| call.body_contains("workflowState(")).count();
    assert_eq!(states, 1, "the five issues share one state");
}

#[tokio::test]
#[ignore = "needs node with @linear/sdk"]
async fn a_missing_issue_among_many_fails_alone() {
    let script = r#"
const reads = ["ENG-1", "ENG-2", "ENG-9", "ENG-3", "ENG-4"].map((id) => linear.issue(id));
const results = await Promise.allSettled(reads);
console.log(results.map((result) => result.value?.identifier ?? result.reason.type).join(" "));
"#;
    assert_eq!(run_sdk(&with_issues(4), script).await, "ENG-1 ENG-2 InvalidInput ENG-3 ENG-4\n");
}

#[tokio::test]
#[ignore = "needs node with @linear/sdk"]
async fn the_sdk_knows_the_gateways_refusal_for_a_rate_limit() {
    let script = r#"
for (const id of ["ENG-1", "ENG-2"]) {
  await linear.issue(id).catch((error) => console.log(error instanceof sdk.RatelimitedLinearError, error.retryAfter > 0));
}
"#;
    let linear = with_issues(2);
    linear.state().set_limits(4, 3_000_000);
    linear.exhaust().await;
    assert_eq!(run_sdk(&linear, script).await, "true true\ntrue true\n");
    assert_eq!(linear.totals().calls, 1);
}
