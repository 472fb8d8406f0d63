use std::sync::Arc;

use forgegate_core::provider::{ClientSetup, Connection, Defaults, Dialect, Plugin};
use forgegate_core::transport::Url;
use forgegate_core::{Result, Tracker};

use crate::dialect::LinearDialect;
use crate::team::Team;

/// The Linear provider. Its base URL is the API host's root, and a project is a team's key, such as `ENG`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Linear;

impl Plugin for Linear {
    fn name(&self) -> &'static str {
        "linear"
    }

    fn defaults(&self) -> Defaults {
        Defaults::builder().base_url("https://api.linear.app").token_env(&["LINEAR_API_KEY"]).build()
    }

    fn dialect(&self, base_url: Url) -> Arc<dyn Dialect> {
        Arc::new(LinearDialect { base_url })
    }

    fn tracker(&self, connection: Connection, project: &str) -> Result<Arc<dyn Tracker>> {
        Ok(Arc::new(Team::new(connection, project)?))
    }

    fn client_env(&self, setup: &ClientSetup) -> Vec<(String, String)> {
        vec![("LINEAR_API_URL".to_owned(), format!("{}/graphql", setup.gateway_url.as_str().trim_end_matches('/')))]
    }
}
