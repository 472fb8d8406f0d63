//! The replies of the routes that the commands read.

use chrono::{DateTime, Utc};
use forgegate::{CallRecord, QuotaStatus, Usage};
use serde::{Deserialize, Serialize};

/// `GET /api/status`
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) started_at: DateTime<Utc>,
    pub(crate) quotas: Vec<QuotaStatus>,
    #[serde(flatten)]
    pub(crate) usage: Usage,
}

/// `GET /api/calls`
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Calls {
    pub(crate) calls: Vec<CallRecord>,
}
