//! Prints the open pull requests and issues of every project in a config. Nothing here names a provider.
//!
//! Usage: `report [CONFIG]`. With no config, and so no token, it reads simulated providers.

use std::process::ExitCode;

use forgegate::{Config, Context, Forgegate, IssueFilter, Project, Result, enrich};
use forgegate_examples::print::{exit_code, issue_line, pull_line};
use forgegate_examples::simulated;
use futures_util::future::join_all;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(run().await)
}

async fn run() -> Result<()> {
    let gate = match std::env::args_os().nth(1) {
        Some(path) => Forgegate::from_config(&Config::load(path)?)?,
        None => {
            eprintln!("No config was given, so these providers are simulated.");
            simulated::every_provider().await?
        }
    };
    for project in gate.projects() {
        report(project, &Context::new("report")).await?;
    }
    Ok(())
}

async fn report(project: &Project, context: &Context) -> Result<()> {
    if let Ok(scm) = project.scm() {
        println!("{}: pull requests", project.name());
        let open = scm.open_pulls(context).await?.value;
        // Asking for all of them at once lets their queries merge.
        for pull in join_all(open.items.iter().map(|pull| enrich(&*scm, context, pull.number))).await {
            println!("  {}", pull_line(&pull));
            pull.errors().for_each(|(part, error)| println!("    no {part}: {error}"));
        }
        if open.is_truncated {
            println!("  and more");
        }
    }
    if let Ok(tracker) = project.tracker() {
        println!("{}: issues", project.name());
        let page = tracker.issues(context, &IssueFilter::default()).await?.value;
        page.items.iter().for_each(|issue| println!("  {}", issue_line(issue)));
        if page.next.is_some() || page.is_truncated {
            println!("  and more");
        }
    }
    Ok(())
}
