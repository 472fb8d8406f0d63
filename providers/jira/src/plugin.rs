use std::sync::Arc;

use forgegate_core::provider::{Connection, Defaults, Dialect, Plugin};
use forgegate_core::transport::Url;
use forgegate_core::{Result, Tracker};

use crate::dialect::JiraDialect;
use crate::tracker::JiraTracker;

/// Jira Cloud. Its base URL is a site, `https://SITE.atlassian.net`, or `https://api.atlassian.com/ex/jira/CLOUD_ID`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Jira;

impl Plugin for Jira {
    fn name(&self) -> &'static str {
        "jira"
    }

    fn defaults(&self) -> Defaults {
        Defaults::builder().token_env(&["JIRA_TOKEN"]).build()
    }

    fn dialect(&self, base_url: Url) -> Arc<dyn Dialect> {
        Arc::new(JiraDialect { base_url, written: Arc::default() })
    }

    fn tracker(&self, connection: Connection, project: &str) -> Result<Arc<dyn Tracker>> {
        Ok(Arc::new(JiraTracker::new(connection, project)?))
    }
}
