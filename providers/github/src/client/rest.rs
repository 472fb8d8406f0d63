//! REST through octocrab, with the connection as its service.

use forgegate_core::provider::Connection;
use forgegate_core::transport::{Bytes, Method, Reply, Request, Url};
use forgegate_core::{Context, Error, ErrorKind, Result};
use http_body_util::{BodyExt, Empty};
use octocrab::{AuthState, OctoBody, OctocrabBuilder};
use serde_json::Value;

use super::Client;

impl Client {
    /// Sends one request. Any status but 2xx is an error.
    ///
    /// octocrab's typed calls are not used: they drop a reply's age, and fail on enum values that they do not know.
    pub(crate) async fn rest(&self, context: &Context, method: Method, url: Url, body: Option<Value>) -> Result<Reply> {
        // A client is cheap to build, and only so can it carry the caller's context.
        let (connection, context) = (self.connection.clone(), context.clone());
        let service = tower::service_fn(move |request| forward(connection.clone(), context.clone(), request));
        let Ok(octocrab) = OctocrabBuilder::new_empty().with_service(service).with_auth(AuthState::None).build();
        let request = http::Request::builder().method(method).uri(url.as_str());
        let request = octocrab.build_request(request, body.as_ref()).map_err(own_error)?;
        let mut response = octocrab.execute(request).await.map_err(own_error)?;
        response.extensions_mut().remove().ok_or_else(|| Error::new(ErrorKind::InvalidReply, "octocrab lost the reply"))
    }
}

/// The reply travels as an extension, so that it keeps its age and its bytes are not copied.
async fn forward(
    connection: Connection,
    context: Context,
    request: http::Request<OctoBody>,
) -> Result<http::Response<Empty<Bytes>>> {
    let (head, body) = request.into_parts();
    let mut request = Request::new(head.method, head.uri.to_string().parse().map_err(unbuildable)?);
    request.headers = head.headers;
    request.headers.remove("content-length");
    request.body = body.collect().await.map_err(own_error)?.to_bytes().into();
    let mut response = http::Response::new(Empty::new());
    response.extensions_mut().insert(connection.fetch(&context, request).await?);
    Ok(response)
}

fn own_error(error: octocrab::Error) -> Error {
    match &error {
        octocrab::Error::Service { source, .. } => source.downcast_ref().cloned(),
        _ => None,
    }
    .unwrap_or_else(|| unbuildable(error))
}

fn unbuildable(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::InvalidInput, "the arguments do not make a valid request to GitHub").with_source(cause)
}
