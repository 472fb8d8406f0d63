//! What a row is to send, and what one try at it showed.

use std::sync::Arc;

use forgegate_core::transport::Reply;
use forgegate_core::{Context, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::Call;
use super::courier::Courier;
use super::request::KeptRequest;

/// Rows outlive versions of Forgegate, so this form may grow but never change.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Payload {
    /// A method of the library, on a repository or a tracker's project.
    Call { project: String, call: Call },
    /// A client's own request.
    Request(KeptRequest),
}

/// What a try has found, beside whether it failed.
#[derive(Default)]
pub(super) struct Findings {
    /// Whether a try that may have landed can be followed by another.
    pub(super) is_repeatable: bool,
    /// Whether an earlier try may have landed. A look-up can clear it.
    pub(super) is_in_doubt: bool,
    /// What the row keeps of the provider's answer.
    pub(super) result: Value,
    /// The provider's whole reply to a client's request.
    pub(super) reply: Option<Reply>,
}

impl Payload {
    pub(super) fn read(json: &Value) -> Result<Self> {
        Self::deserialize(json).map_err(|error| {
            Error::new(ErrorKind::Unsupported, "this version of Forgegate cannot read the row").with_source(error)
        })
    }

    /// Whether a key that named `other` may name this too. A client's upgrade or address makes no other write.
    pub(super) fn is_same_write(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Call { project, call }, Self::Call { project: other_project, call: other_call }) => {
                (project, call) == (other_project, other_call)
            }
            (Self::Request(request), Self::Request(other)) => request.essence() == other.essence(),
            _ => false,
        }
    }

    pub(super) async fn send(&self, courier: &Arc<Courier>, context: &Context, findings: &mut Findings) -> Result<()> {
        match self {
            Self::Call { project, call } => call.make(project, courier, context, findings).await,
            Self::Request(request) => request.send(courier, context, findings).await,
        }
    }
}
