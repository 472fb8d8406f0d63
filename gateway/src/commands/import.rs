use std::process::ExitCode;

use anyhow::{Context as _, Result};
use forgegate::Clock;
use forgegate::store::{Imported, Sqlite};

use crate::setup::Setup;
use crate::terminal;

/// `forgegate import`
pub(super) async fn execute(setup: &Setup) -> Result<ExitCode> {
    let postgres = setup.open_postgres().await?;
    let postgres = postgres.context("the config has no database_url or database_url_env to move the writes to")?;
    let _no_gateway =
        setup.state.try_lock("gateway.lock")?.context("a gateway is running; run `forgegate stop` first")?;
    let sqlite = Sqlite::open(setup.state.path(), Clock::system()).await?;
    let imported = postgres.import_writes(&sqlite).await;
    let Imported { moved, in_doubt, .. } =
        imported.context("not every write was moved; it is safe to run this again")?;
    terminal::print(format_args!("Queued writes moved to PostgreSQL: {moved}."))?;
    if in_doubt > 0 {
        terminal::print(format_args!("Of unknown outcome: {in_doubt}. See `forgegate queue list`."))?;
    }
    Ok(ExitCode::SUCCESS)
}
