use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use forgegate_core::provider::{
    Access, Connection, Dialect, Interpretation, Limit, Plan, Token, TokenSource, Verdict, headers,
};
use forgegate_core::transport::{Body, Reply, Request, Response, Transport, Url};
use forgegate_core::{Context, LimitKind, Result};

/// A provider at `https://forge.test/api/`, with an upload host. It refuses with 429, or with `LIMITED` as the body.
struct Forge([Url; 2]);

impl Dialect for Forge {
    fn base_url(&self) -> &Url {
        &self.0[0]
    }

    fn upload_url(&self) -> Option<&Url> {
        Some(&self.0[1])
    }

    fn classify(&self, _: &Request) -> Result<Plan> {
        Ok(Plan::builder().access(Access::Stream).endpoint("/*").build())
    }

    fn interpret(&self, _: &Plan, reply: &Reply, now: DateTime<Utc>) -> Interpretation {
        let limit = Limit::builder().kind(LimitKind::Secondary).maybe_retry_after(headers::retry_after(reply, now));
        let is_limited = reply.status == 429 || reply.body == "LIMITED";
        let verdict = if is_limited { Verdict::Limited(limit.build()) } else { Verdict::Other };
        Interpretation::builder().verdict(verdict).maybe_request_id(reply.header("request-id").map(Into::into)).build()
    }
}

/// Answers by a function, and keeps a line for each request: its method, its URL and its token, if any.
pub(crate) struct Script {
    answer: Box<dyn Fn(&Request) -> Response + Send + Sync>,
    received: Mutex<Vec<String>>,
}

impl Script {
    pub(crate) fn received(&self) -> Vec<String> {
        self.received.lock().unwrap().clone()
    }
}

#[async_trait]
impl Transport for Script {
    async fn send(&self, _: &Context, request: Request) -> Result<Response> {
        let token = request.headers.get("authorization").map_or("unsigned", |value| value.to_str().unwrap());
        self.received.lock().unwrap().push(format!("{} {} {token}", request.method, request.url));
        Ok((self.answer)(&request))
    }
}

pub(crate) fn connect(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> (Connection, Arc<Script>) {
    connect_as(Token::new("s3cret"), answer)
}

pub(crate) fn connect_as(
    tokens: impl TokenSource + 'static,
    answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> (Connection, Arc<Script>) {
    let script = Arc::new(Script { answer: Box::new(answer), received: Mutex::default() });
    let forge = Forge([url(""), url("https://uploads.forge.test")]);
    (Connection::new(script.clone(), Arc::new(forge), Arc::new(tokens)), script)
}

/// `link`, whole or below the API's root.
pub(crate) fn url(link: &str) -> Url {
    Url::parse("https://forge.test/api/").unwrap().join(link).unwrap()
}

pub(crate) fn get(link: &str) -> Request {
    Request::get(url(link))
}

pub(crate) fn answer(status: u16, headers: &[(&str, &str)], body: impl Into<Body>) -> Response {
    let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    Response::new(status.try_into().unwrap(), headers, body.into())
}
