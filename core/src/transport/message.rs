use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use serde::de::DeserializeOwned;
use url::Url;

use super::Body;
use crate::{Error, ErrorKind, Fetched, Freshness, Result};

/// A request to a provider. `Debug` shows neither its headers nor its query, which may hold a token.
#[non_exhaustive]
pub struct Request {
    /// The method.
    pub method: Method,
    /// The provider's own URL.
    pub url: Url,
    /// The headers, the credential among them.
    pub headers: HeaderMap,
    /// The body.
    pub body: Body,
    /// Whose budget pays, when the credential changes and the budget does not, as with an App's installation.
    pub account: Option<Arc<str>>,
}

impl Request {
    /// A request with no headers and no body.
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), body: Body::default(), account: None }
    }

    /// A GET request.
    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    /// A request with a JSON body.
    pub fn json(method: Method, url: Url, body: &serde_json::Value) -> Self {
        let mut request = Self { body: body.to_string().into(), ..Self::new(method, url) };
        request.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        request
    }

    /// The same request with another body.
    #[must_use]
    pub fn with_body(&self, body: impl Into<Body>) -> Self {
        let (method, url, headers) = (self.method.clone(), self.url.clone(), self.headers.clone());
        Self { method, url, headers, body: body.into(), account: self.account.clone() }
    }

    /// A copy, unless the body is a stream.
    pub fn try_clone(&self) -> Option<Self> {
        Some(self.with_body(self.body.as_bytes()?.clone()))
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url.path())
    }
}

/// A provider's reply. `Debug` shows only its status, since a reply can hold a new token or a signed URL.
#[derive(Clone)]
#[non_exhaustive]
pub struct Response<B = Body> {
    /// The status.
    pub status: StatusCode,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: B,
    /// How old it is. The engine sets this on every reply; a plain transport does not.
    pub freshness: Option<Freshness>,
}

/// A reply whose body is in memory.
pub type Reply = Response<Bytes>;

impl<B> Response<B> {
    /// A reply straight from the provider.
    pub fn new(status: StatusCode, headers: HeaderMap, body: B) -> Self {
        Self { status, headers, body, freshness: None }
    }

    /// Takes the body out.
    pub fn into_parts(self) -> (Response<()>, B) {
        let Self { status, headers, body, freshness } = self;
        (Response { status, headers, body: (), freshness }, body)
    }

    /// Replaces the body.
    pub fn with_body<C>(self, body: C) -> Response<C> {
        Response { status: self.status, headers: self.headers, body, freshness: self.freshness }
    }

    /// A header's text; `None` if it is missing or not ASCII.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim)
    }

    /// `value`, with the age of this reply.
    pub fn fetched<T>(&self, value: T) -> Fetched<T> {
        match &self.freshness {
            Some(freshness) => Fetched::new(value, freshness.clone()),
            None => Fetched::fresh(value),
        }
    }
}

impl Response {
    /// Reads the body into memory, and fails with [`ErrorKind::TooLarge`] past `limit` bytes.
    pub async fn collect(self, limit: usize) -> Result<Reply> {
        let (head, body) = self.into_parts();
        Ok(head.with_body(body.collect(limit).await?))
    }
}

impl Reply {
    /// Parses the body as JSON, and fails with [`ErrorKind::InvalidReply`] if it is not a `T`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| {
            // serde quotes the offending value, which may be a token, so only its place is kept.
            let (line, column) = (error.line(), error.column());
            let message = format!("the provider's reply is not the expected JSON, at line {line} column {column}");
            Error::new(ErrorKind::InvalidReply, message).with_status(self.status.as_u16())
        })
    }
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        let (head, body) = reply.into_parts();
        head.with_body(body.into())
    }
}

impl<B> fmt::Debug for Response<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Response({})", self.status)
    }
}
