//! Which hosts glab would call. Its variable leads the calls for all of them to one upstream, tokens included.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{env, fs};

use etcetera::base_strategy::{Apple, BaseStrategy, Xdg};
use serde::Deserialize;

use crate::state::ServedUpstream;

/// The variable that leads glab to the gateway.
pub(super) const API_HOST: &str = "GITLAB_API_HOST";

/// glab lists this host in every config, used or not.
const PUBLIC_HOST: &str = "gitlab.com";

#[derive(Default, Deserialize)]
struct Settings {
    host: Option<String>,
    hosts: Option<BTreeMap<String, Option<Login>>>,
}

#[derive(Deserialize)]
struct Login {
    user: Option<String>,
    token: Option<String>,
}

/// Whether every host that the user has set glab up for is `upstream`.
pub(super) fn calls_only(upstream: &ServedUpstream) -> bool {
    let mut hosts: BTreeSet<_> = ["GITLAB_HOST", "GITLAB_URI", "GL_HOST"].into_iter().flat_map(env::var).collect();
    for settings in config_dirs().iter().flat_map(|dir| fs::read_to_string(dir.join("config.yml"))) {
        let Some(listed) = hosts_in(&settings) else { return false };
        hosts.extend(listed);
    }
    hosts.iter().filter(|host| !host.is_empty()).all(|host| {
        let host = host.split_once("://").map_or(&**host, |(_, rest)| rest).split('/').next().unwrap_or_default();
        let mut own = upstream.hosts.iter().map(String::as_str).chain([upstream.base_url.authority()]);
        own.any(|own| own.eq_ignore_ascii_case(host))
    })
}

fn config_dirs() -> Vec<PathBuf> {
    if let Some(dir) = env::var_os("GLAB_CONFIG_DIR").filter(|dir| !dir.is_empty()) {
        return vec![dir.into()];
    }
    let (Ok(xdg), Ok(apple)) = (Xdg::new(), Apple::new()) else { return Vec::new() };
    [xdg.home_dir().join(".config"), xdg.config_dir(), apple.data_dir()].map(|dir| dir.join("glab-cli")).into()
}

/// `None` if `settings` cannot be read, and so may hold any host.
fn hosts_in(settings: &str) -> Option<Vec<String>> {
    // glab tags a token that it fills in as null, and reads it all the same.
    let settings =
        serde_saphyr::from_str::<Option<Settings>>(&settings.replace("!!null", "")).ok()?.unwrap_or_default();
    let is_set = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
    let used = settings.hosts.into_iter().flatten().filter(|(host, login)| {
        host != PUBLIC_HOST || login.as_ref().is_some_and(|login| is_set(&login.user) || is_set(&login.token))
    });
    Some(used.map(|(host, _)| host).chain(settings.host.filter(|host| host != PUBLIC_HOST)).collect())
}
