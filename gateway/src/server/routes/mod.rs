//! The gateway's own routes. Each group has a file.

mod events;
mod jobs;
mod lifecycle;
mod metrics;
mod queue;
mod repositories;
mod status;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use forgegate::queue::Queue;
use forgegate::store::Store;
use forgegate::{ErrorKind, Events, Forgegate, Upstream};
use http::{StatusCode, header};
use tokio_util::sync::CancellationToken;

use super::Refusal;
use crate::state::{AccessToken, Instance};

/// What the routes can reach.
pub(super) struct Shared {
    pub(super) forgegate: Forgegate,
    pub(super) events: Events,
    pub(super) instance: Instance,
    pub(super) access_token: AccessToken,
    pub(super) queue: Queue,
    pub(super) store: Arc<dyn Store>,
    /// Cancelled when the gateway is to stop.
    pub(super) stop: CancellationToken,
}

type Gateway = State<Arc<Shared>>;

pub(super) fn router(shared: Shared) -> Router {
    let shared = Arc::new(shared);
    // Routes above the layer need the access token; those below it are open.
    let api = Router::new()
        .route("/api/calls", get(status::calls))
        .route("/api/changes", get(events::changes))
        .route("/api/events", get(events::events))
        .route("/api/jobs", get(jobs::jobs))
        .route("/api/jobs/{id}", get(jobs::job))
        .route("/api/queue", get(queue::list))
        .route("/api/queue/{id}/cancel", post(queue::cancel))
        .route("/api/queue/{id}/retry", post(queue::retry))
        .route("/api/status", get(status::status))
        .route("/api/stop", post(lifecycle::stop))
        .route_layer(middleware::from_fn_with_state(shared.clone(), require_access_token));
    api.route("/healthz", get(lifecycle::health))
        .route("/api/queue/{id}", get(queue::show))
        .route("/metrics", get(metrics::metrics))
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_route)
        .with_state(shared)
}

async fn require_access_token(State(gateway): Gateway, request: Request, next: Next) -> Response {
    if !gateway.access_token.is_in(request.headers()) {
        return unauthorized();
    }
    ([(header::CACHE_CONTROL, "no-store")], next.run(request).await).into_response()
}

fn unauthorized() -> Response {
    let message = "send the content of `access-token`, in the gateway's state directory, as `Authorization: Bearer`";
    ([(header::WWW_AUTHENTICATE, "Bearer")], Refusal::new(ErrorKind::Unauthorized, message)).into_response()
}

async fn wrong_method() -> Refusal {
    Refusal::new(ErrorKind::InvalidInput, "this route takes another method").with_status(StatusCode::METHOD_NOT_ALLOWED)
}

async fn no_route(State(gateway): Gateway) -> Refusal {
    let names: Vec<_> = gateway.forgegate.upstreams().map(Upstream::name).collect();
    Refusal::new(ErrorKind::NotFound, format!("no such route; the upstreams are under /{}/", names.join("/, /")))
}
