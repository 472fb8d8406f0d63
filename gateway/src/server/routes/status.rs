use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use serde::Deserialize;

use super::Gateway;
use crate::report::{Calls, Status};
use crate::server::Refusal;

/// `GET /api/status`
pub(super) async fn status(State(gateway): Gateway) -> Json<Status> {
    let forgegate = &gateway.forgegate;
    let (quotas, usage) = (forgegate.quota().quotas(), forgegate.ledger().usage());
    let repositories = super::repositories::modes(forgegate);
    let queue = gateway.queue.summary().await.ok();
    Json(Status { started_at: gateway.instance.started_at, quotas, queue, repositories, usage })
}

#[derive(Debug, Deserialize)]
pub(super) struct Cursor {
    #[serde(default)]
    after: u64,
}

/// `GET /api/calls?after=SEQ`
pub(super) async fn calls(
    State(gateway): Gateway,
    cursor: Result<Query<Cursor>, QueryRejection>,
) -> Result<Json<Calls>, Refusal> {
    Ok(Json(Calls { calls: gateway.forgegate.ledger().records_after(cursor?.after) }))
}
