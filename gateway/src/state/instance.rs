//! How commands find the running gateway.
//!
//! The gateway describes itself in a file that it keeps locked. The system drops the lock when the process dies, so a
//! file that a crash left behind never leads a command, and its tokens, to whoever has taken the port since.

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader};
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{StateDir, replace_file};

const FILE: &str = "gateway.json";

/// What a gateway says about itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Instance {
    pub(crate) pid: u32,
    pub(crate) version: String,
    pub(crate) started_at: DateTime<Utc>,
    /// Where a client on this machine connects.
    pub(crate) address: SocketAddr,
    pub(crate) webhook_address: Option<SocketAddr>,
    pub(crate) socket: PathBuf,
    pub(crate) config_path: Option<PathBuf>,
    pub(crate) config_digest: String,
    pub(crate) upstreams: Vec<ServedUpstream>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServedUpstream {
    pub(crate) name: String,
    pub(crate) plugin: String,
    pub(crate) base_url: Url,
    pub(crate) hosts: Vec<String>,
    pub(crate) client_env: Vec<ClientVariable>,
}

/// A variable that leads a provider's clients to the gateway.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClientVariable {
    pub(crate) name: String,
    /// Its value, with [`ClientVariable::ACTOR`] for the actor's name.
    pub(crate) wired: String,
    /// The value that would lead to the provider itself.
    pub(crate) direct: Option<String>,
}

impl ClientVariable {
    pub(crate) const ACTOR: &str = "__ACTOR__";
}

impl Instance {
    /// Lets commands find this gateway.
    pub(crate) fn publish(&self, state: &StateDir) -> Result<Published> {
        let path = state.path().join(FILE);
        Ok(Published { _lock: replace_file(&path, &serde_json::to_vec_pretty(self)?)?, path })
    }

    pub(crate) fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn config_name(&self) -> String {
        self.config_path.as_ref().map_or("the default config".into(), |path| path.display().to_string())
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (origin, socket, config) = (self.origin(), self.socket.display(), self.config_name());
        write!(f, "pid {}, on {origin} and {socket}, with {config}", self.pid)?;
        self.webhook_address.iter().try_for_each(|address| write!(f, ", taking webhooks on {address}"))
    }
}

/// The gateway's hold on its file. Commands take its release for the gateway's end.
#[derive(Debug)]
pub(crate) struct Published {
    path: PathBuf,
    _lock: File,
}

impl Published {
    /// Sends no more commands here. Call it before the port is given up.
    pub(crate) fn withdraw(&self) {
        if let Err(error) = fs::remove_file(&self.path) {
            tracing::warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}

/// A gateway that was alive when it was found.
#[derive(Debug)]
pub(crate) struct Running {
    pub(crate) instance: Instance,
    file: File,
}

impl Running {
    pub(crate) fn find(state: &StateDir) -> Result<Option<Self>> {
        let path = state.path().join(FILE);
        let unreadable = || format!("cannot read {}", path.display());
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.with_context(unreadable)?,
        };
        if !is_locked(&file) {
            return Ok(None);
        }
        let instance = serde_json::from_reader(BufReader::new(&file)).with_context(unreadable)?;
        Ok(Some(Self { instance, file }))
    }

    /// Whether the port is still this gateway's. Ask before each request that carries a secret.
    pub(crate) fn is_serving(&self) -> bool {
        self.is_alive() && self.file.metadata().is_ok_and(|metadata| metadata.nlink() > 0)
    }

    /// Whether the process is still there, if only to finish its last requests.
    pub(crate) fn is_alive(&self) -> bool {
        is_locked(&self.file)
    }
}

fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}
