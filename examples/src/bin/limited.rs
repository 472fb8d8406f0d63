//! Enriches pull requests while a simulated GitHub runs out of budget.

use std::process::ExitCode;
use std::time::Duration;

use forgegate::{Context, Forgegate, Result, enrich};
use forgegate_examples::print::{exit_code, pull_line};
use forgegate_examples::simulated;
use forgegate_testkit::github::{ACCOUNT, GitHub};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(run().await)
}

async fn run() -> Result<()> {
    let github = GitHub::default().start();
    let gate = simulated::attach(Forgegate::builder(), "github", &github).build()?;
    let (scm, context) = (gate.project("github")?.scm()?, Context::new("limited"));
    let show = async |heading: &str, number| {
        let pull = enrich(&*scm, &context, number).await;
        println!("{heading}\n  {}", pull_line(&pull));
        if let Some(limit) = pull.rate_limit() {
            println!("  {limit}");
        }
        println!("  requests so far: {}", github.totals().calls);
    };

    show("With budget, six parts cost one request:", 1).await;
    github.state().exhaust(ACCOUNT, Duration::from_secs(17 * 60));
    show("Another program has spent the budget. The result is degraded, and says until when:", 2).await;
    show("Asking again sends nothing:", 2).await;
    show("What was read before is still there:", 1).await;
    Ok(())
}
