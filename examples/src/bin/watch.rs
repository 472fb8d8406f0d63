//! Prints the changes to a pull request until it is merged or closed.
//!
//! Usage: `watch [CONFIG PROJECT NUMBER]`. With no arguments, and so no token, it watches a simulated GitHub.

use std::process::ExitCode;
use std::time::Duration;

use forgegate::{Config, Context, Error, ErrorKind, Forgegate, Project, PullState, Result, WatchEvent};
use forgegate_examples::print::{exit_code, pull_line};
use forgegate_examples::simulated;
use forgegate_testkit::github::{GitHub, Item, Outcome, ReviewState, State};
use futures_util::StreamExt;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(run().await)
}

async fn run() -> Result<()> {
    let usage = || Error::new(ErrorKind::InvalidInput, "usage: watch [CONFIG PROJECT NUMBER]");
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => follow_simulated().await,
        [config, project, number] => {
            let gate = Forgegate::from_config(&Config::load(config)?)?;
            follow(gate.project(project)?, number.parse().map_err(|_| usage())?, Duration::from_secs(10), || ()).await
        }
        _ => Err(usage()),
    }
}

async fn follow(project: &Project, number: u64, interval: Duration, mut on_change: impl FnMut()) -> Result<()> {
    let mut events = project.watch(&Context::new("watch"), &[number], interval)?;
    while let Some(event) = events.next().await {
        match event {
            WatchEvent::Changed { pull, parts, .. } => {
                println!("{}\n  new: {}", pull_line(&pull), parts.join(", "));
                if let Some(summary) = pull.summary.ok().filter(|summary| summary.value.state != PullState::Open) {
                    println!("It is {:?}.", summary.value.state);
                    break;
                }
                on_change();
            }
            WatchEvent::Failed { error, .. } if error.kind() == ErrorKind::NotFound => return Err(error),
            WatchEvent::Failed { error, .. } => eprintln!("{error}"),
            WatchEvent::Paced(pace) => eprintln!("{pace}"),
            _ => {}
        }
    }
    Ok(())
}

/// After each change that is shown, the simulated pull request takes its next step.
async fn follow_simulated() -> Result<()> {
    const NUMBER: u64 = 3;
    eprintln!("No config was given, so this GitHub is simulated.");
    let github = GitHub::default().start();
    let gate = simulated::attach(Forgegate::builder(), "github", &github).build()?;
    let steps: [fn(&mut Item); _] = [
        |item| item.pull.iter_mut().for_each(|pull| pull.head.finish(Outcome::Success)),
        |item| item.pull.iter_mut().for_each(|pull| pull.review("hubot", ReviewState::Approved)),
        |item| item.state = State::Merged,
    ];
    let mut steps = steps.into_iter();
    let take_step = || {
        if let Some((step, item)) = steps.next().zip(github.state().world.item_mut("octo/app", NUMBER)) {
            step(item);
        }
    };
    // At this interval a real budget would not last, and the poller would stretch it.
    github.state().limits.graphql = 1_000_000;
    follow(gate.project("github")?, NUMBER, Duration::from_millis(300), take_step).await
}
