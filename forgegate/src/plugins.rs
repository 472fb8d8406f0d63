use std::collections::BTreeMap;
use std::sync::Arc;

use forgegate_core::provider::Plugin;

/// Providers by their names in the config.
pub(crate) type Plugins = BTreeMap<&'static str, Arc<dyn Plugin>>;

/// The providers whose features are on.
pub(crate) fn built_in() -> Plugins {
    let plugins: [Arc<dyn Plugin>; _] = [
        #[cfg(feature = "github")]
        Arc::new(forgegate_github::GitHub),
        #[cfg(feature = "gitlab")]
        Arc::new(forgegate_gitlab::GitLab),
        #[cfg(feature = "linear")]
        Arc::new(forgegate_linear::Linear),
        #[cfg(feature = "jira")]
        Arc::new(forgegate_jira::Jira),
        #[cfg(feature = "bitbucket")]
        Arc::new(forgegate_bitbucket::Bitbucket),
        #[cfg(feature = "gitea")]
        Arc::new(forgegate_gitea::Gitea),
    ];
    plugins.into_iter().map(|plugin| (plugin.name(), plugin)).collect()
}
