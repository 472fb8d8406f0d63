//! Hears from the gateway when a repository changes.

use std::future::pending;
use std::time::Duration;

use http::Method;
use tokio::time::sleep;
use url::form_urlencoded;

use crate::client::Client;
use crate::report;

/// Changes that come in a burst wake a command once.
const SETTLING_TIME: Duration = Duration::from_millis(250);

pub(super) struct Changes {
    client: Client,
    path: String,
    seen: Option<u64>,
}

impl Changes {
    pub(super) fn new(client: Client, upstream: &str, repository: &str) -> Self {
        let mut query = form_urlencoded::Serializer::new(String::new());
        let query = query.append_pair("upstream", upstream).append_pair("repository", repository).finish();
        Self { client, path: format!("/api/changes?{query}&wait={}", Client::LONG_POLL_SECONDS), seen: None }
    }

    /// Returns when there has been a change since it last did. The first call returns soon, since there may have been.
    pub(super) async fn next(&mut self) {
        sleep(SETTLING_TIME).await;
        while self.client.gateway.is_serving() {
            let path = self.seen.map_or_else(|| self.path.clone(), |seen| format!("{}&seen={seen}", self.path));
            let Ok(report::Changes { count }) = self.client.call(Method::GET, &path).await else { break };
            if self.seen.replace(count) != Some(count) {
                return;
            }
        }
        // Without the gateway, the caller's own interval still holds.
        pending().await
    }
}
