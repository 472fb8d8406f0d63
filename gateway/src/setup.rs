use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use forgegate::store::{Postgres, Sqlite, Store};
use forgegate::{Clock, Config};

use crate::state::{Instance, StateDir};
use crate::terminal;

/// What every command starts from.
#[derive(Debug)]
pub(crate) struct Setup {
    pub(crate) config: Config,
    pub(crate) state: StateDir,
}

impl Setup {
    pub(crate) fn load(config_path: Option<&Path>) -> Result<Self> {
        let config = Config::find(config_path)?;
        Ok(Self { state: StateDir::open(config.state_dir())?, config })
    }

    /// The database of the cluster, if the config names one.
    pub(crate) async fn open_postgres(&self) -> Result<Option<Postgres>> {
        let Some(url) = self.config.database_url()? else { return Ok(None) };
        Ok(Some(Postgres::open(url.expose()).await?))
    }

    /// `postgres`, or else this host's SQLite.
    pub(crate) async fn open_store(&self, postgres: Option<Postgres>, clock: &Clock) -> Result<Arc<dyn Store>> {
        match postgres {
            Some(postgres) => Ok(Arc::new(postgres)),
            None => Ok(Arc::new(Sqlite::open(self.state.path(), clock.clone()).await?)),
        }
    }

    /// The variable that gives a child process the same config.
    pub(crate) fn config_env(&self) -> Option<(&'static str, &Path)> {
        self.config.path().map(|path| (Config::PATH_VARIABLE, path))
    }

    pub(crate) fn warn_of_other_config(&self, gateway: &Instance) {
        self.difference_from(gateway).into_iter().for_each(terminal::note);
    }

    /// How `gateway` differs from the one that this command would start, with the fix.
    pub(crate) fn difference_from(&self, gateway: &Instance) -> Option<String> {
        let (pid, own_version) = (gateway.pid, env!("CARGO_PKG_VERSION"));
        if gateway.version != own_version {
            let version = &gateway.version;
            return Some(format!(
                "the running gateway (pid {pid}) is version {version}; to use {own_version}, run `forgegate stop` first"
            ));
        }
        if gateway.config_digest == self.config.digest() {
            return None;
        }
        let is_same_file = gateway.config_path.as_deref() == self.config.path();
        let version = if is_same_file { "an earlier version of " } else { "" };
        Some(format!(
            "the running gateway (pid {pid}) uses another config, {version}{}; to apply yours, run `forgegate stop` first",
            gateway.config_name()
        ))
    }
}
