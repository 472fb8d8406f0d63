//! Registers a provider from outside Forgegate, and uses it like any other.

use std::process::ExitCode;

use forgegate::{Context, Forgegate, IssueFilter, NewIssue, Result};
use forgegate_examples::print::{exit_code, issue_line};
use forgegate_examples::simulated;
use forgegate_examples::tickets::Tickets;
use forgegate_examples::tickets::service::TicketsFixture;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(run().await)
}

async fn run() -> Result<()> {
    let builder = Forgegate::builder().plugin(Tickets);
    let gate = simulated::attach(builder, "tickets", &TicketsFixture::new()?).build()?;
    let (tracker, context) = (gate.project("tickets")?.tracker()?, Context::new("tickets"));

    for title in ["Order more paper", "Fix the door"] {
        tracker.create_issue(&context, &NewIssue::builder().title(title).build()).await?;
        for _ in 0..2 {
            let page = tracker.issues(&context, &IssueFilter::default()).await?;
            let lines: Vec<_> = page.value.items.iter().map(issue_line).collect();
            println!("from {:?}: {}", page.source(), lines.join("; "));
        }
    }
    for budget in tracker.rate_limit_status(&context).await? {
        println!("{} left: {}", budget.resource, budget.remaining.map_or("unknown".into(), |left| left.to_string()));
    }
    Ok(())
}
