use std::env;
use std::process::{Command, ExitCode, Stdio};

use anyhow::Result;
use http::Method;

use super::start;
use crate::client::Client;
use crate::report::Tickets;
use crate::setup::Setup;
use crate::terminal;

const SYSTEM_OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
}

pub(super) async fn execute(setup: &Setup, args: Args) -> Result<ExitCode> {
    setup.warn_of_other_config(&start::ensure_running(setup)?.instance);
    show(&Client::require(&setup.state)?, &args).await?;
    Ok(ExitCode::SUCCESS)
}

/// Prints a link that signs in to the dashboard, and opens a browser on another.
pub(super) async fn show(client: &Client, args: &Args) -> Result<()> {
    let Tickets { ticket, launch_ticket } = client.call(Method::POST, "/api/tickets").await?;
    // A browser sends no fragment, so no log sees it.
    let link = |ticket| format!("{}/#ticket={ticket}", client.gateway.instance.origin());
    terminal::print(link(ticket))?;
    if args.no_browser {
        return Ok(());
    }
    let program = env::var_os("BROWSER").filter(|it| !it.is_empty()).unwrap_or_else(|| SYSTEM_OPENER.into());
    let mut browser = Command::new(&program);
    browser.arg(link(launch_ticket)).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, a browser outlives the Ctrl-C that ends a demo.
    if let Err(error) = std::os::unix::process::CommandExt::process_group(&mut browser, 0).spawn() {
        terminal::note(format_args!("cannot run {} ({error}); open the link yourself", program.display()));
    }
    Ok(())
}
