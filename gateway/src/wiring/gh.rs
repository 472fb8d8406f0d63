//! Leads gh to the gateway's socket. Only its config file can do that, so it gets a config directory of ours.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context as _, Result};
use etcetera::base_strategy::{BaseStrategy, Xdg};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::state::{StateDir, create_private_dir, replace_file};

/// A link in our directory to the user's own, by which a nested `run` finds it.
const ORIGINAL: &str = "forgegate-original";

/// A directory for `GH_CONFIG_DIR`, with the user's settings and aliases, `socket`, and a link to their login.
pub(crate) fn config_dir(state: &StateDir, socket: &Path) -> Result<PathBuf> {
    let original = original_dir()?;
    let name = hex::encode(Sha256::digest(original.as_os_str().as_encoded_bytes()));
    let dir = state.path().join("gh").join(name.get(..16).unwrap_or(&name));
    create_private_dir(&dir)?;
    link(&original, &dir.join(ORIGINAL))?;
    link(&original.join("hosts.yml"), &dir.join("hosts.yml"))?;

    let source = original.join("config.yml");
    let settings = match fs::read_to_string(&source) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        read => read,
    };
    let wired = settings.map_err(Into::into).and_then(|settings| wired(&settings, socket));
    let wired = wired.with_context(|| format!("cannot read gh's config {}", source.display()))?;
    let target = dir.join("config.yml");
    if !fs::read(&target).is_ok_and(|current| current == wired) {
        replace_file(&target, &wired)?;
    }
    Ok(dir)
}

fn original_dir() -> Result<PathBuf> {
    let dir = match env::var_os("GH_CONFIG_DIR").filter(|dir| !dir.is_empty()) {
        Some(dir) => std::path::absolute(dir)?,
        None => Xdg::new()?.config_dir().join("gh"),
    };
    Ok(fs::read_link(dir.join(ORIGINAL)).unwrap_or(dir))
}

fn link(target: &Path, path: &Path) -> Result<()> {
    match symlink(target, path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked.with_context(|| format!("cannot create {}", path.display())),
    }
}

/// gh's `config.yml` with the socket set, as JSON, which is YAML.
fn wired(settings: &str, socket: &Path) -> Result<Vec<u8>> {
    // A snippet in an error could show a token.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let settings: Option<BTreeMap<String, Value>> = serde_saphyr::from_str_with_options(settings, options)?;
    let mut settings = settings.unwrap_or_default();
    // gh would read `null` as a word, and very old versions kept tokens under `hosts`.
    settings.retain(|key, value| !value.is_null() && key != "hosts");
    // Without a version gh migrates its files, and would rewrite the user's hosts.yml through our link.
    settings.entry("version".into()).or_insert("1".into());
    settings.insert("http_unix_socket".into(), serde_json::to_value(socket)?);
    Ok(serde_json::to_vec_pretty(&settings)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn wire(settings: &str) -> Value {
        serde_json::from_slice(&wired(settings, Path::new("/run/a: b/gh.sock")).unwrap()).unwrap()
    }

    #[test]
    fn settings_and_aliases_stay_and_tokens_do_not() {
        let settings = "\u{feff}---\r\n# Mine\r\neditor:\r\npager: no\r\nhttp_unix_socket: /old\r\n\
            aliases:\r\n  y: '!echo \"$1\"'\r\nhosts:\r\n  github.com: {oauth_token: s3cret}\r\n";
        let expected = json!({
            "aliases": {"y": "!echo \"$1\""}, "http_unix_socket": "/run/a: b/gh.sock", "pager": "no", "version": "1"
        });
        assert_eq!(wire(settings), expected);
    }

    #[test]
    fn an_empty_config_gets_the_socket() {
        for settings in ["", "# Nothing yet\n", "{}"] {
            assert_eq!(wire(settings), json!({"http_unix_socket": "/run/a: b/gh.sock", "version": "1"}));
        }
    }
}
