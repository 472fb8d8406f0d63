use std::io;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::server;
use crate::setup::Setup;

/// Call records are left out: `forgegate log` shows them, and a line per call would fill the disk.
const DEFAULT_LOG: &str = "warn,forgegate=info,forgegate::call=off";

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// What to log to standard error, such as debug; info adds a line per call
    #[arg(long, env = "FORGEGATE_LOG", default_value = DEFAULT_LOG, value_name = "FILTER")]
    log: Targets,
    /// Leave the terminal's session, as `forgegate start` asks
    #[arg(long, hide = true)]
    detached: bool,
}

pub(super) fn execute(setup: &Setup, args: Args) -> Result<ExitCode> {
    if args.detached {
        rustix::process::setsid().context("cannot leave the terminal's session")?;
    }
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(false).log_internal_errors(false);
    // What dependencies say in detail can hold a URL or a header, and so a token.
    let safe = Targets::new().with_default(Level::WARN).with_target("forgegate", Level::TRACE);
    tracing_subscriber::registry().with(args.log).with(safe).with(lines).try_init()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(server::serve(setup, None));
    // A name lookup that hangs must not keep a stopped gateway alive.
    runtime.shutdown_background();
    served.map(|()| ExitCode::SUCCESS)
}
