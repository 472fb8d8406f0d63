use std::fs;

use anyhow::{Context as _, Result};
use http::{HeaderMap, header};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::{StateDir, replace_file};

const FILE: &str = "access-token";

/// The secret that opens `/api`, since other users of the machine can reach loopback.
#[derive(Debug)]
pub(crate) struct AccessToken(SecretString);

impl AccessToken {
    /// Makes a new token and stores it. One that was sent to a dead gateway's port is thus of no use afterwards.
    pub(crate) fn create(state: &StateDir) -> Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).context("the system gave no random bytes")?;
        let token = hex::encode(secret);
        replace_file(&state.path().join(FILE), token.as_bytes())?;
        Ok(Self(token.into()))
    }

    pub(crate) fn read(state: &StateDir) -> Result<Self> {
        let path = state.path().join(FILE);
        let token = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self(token.trim().into()))
    }

    pub(crate) fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Whether `headers` hold this token as `Authorization: Bearer`.
    pub(crate) fn is_in(&self, headers: &HeaderMap) -> bool {
        let offered = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        offered.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && token.trim().as_bytes().ct_eq(self.expose().as_bytes()).into()
        })
    }
}
