//! Carries the requests of one attempt.

use std::sync::Arc;

use async_trait::async_trait;
use forgegate_core::provider::{Access, Connection, Plan, Token};
use forgegate_core::transport::{Bytes, Reply, Request, Response, Transport};
use forgegate_core::{Context, Result};
use parking_lot::Mutex;

use super::keyring::{Credential, Signature};
use crate::Upstream;

/// Signs with one row's credential, and notes what left.
pub(super) struct Courier {
    pub(super) upstream: Upstream,
    credential: Credential,
    notes: Mutex<Notes>,
}

#[derive(Clone, Default)]
pub(super) struct Notes {
    /// Whether a write was handed over. If none was, a failed read cannot mean that one landed.
    pub(super) has_written: bool,
    pub(super) request_id: Option<String>,
    /// What the last request was signed with. After a restart, a caller's row may go with the configured token.
    signature: Option<Arc<Signature>>,
}

impl Courier {
    pub(super) fn new(upstream: Upstream, credential: Credential) -> Arc<Self> {
        Arc::new(Self { upstream, credential, notes: Mutex::default() })
    }

    pub(super) fn notes(&self) -> Notes {
        self.notes.lock().clone()
    }

    /// A provider's way to its API through this courier.
    pub(super) fn connection(self: &Arc<Self>) -> Connection {
        let tokens = match &self.credential {
            Credential::Configured(source) => source.clone(),
            // `send` puts the caller's signature in its place.
            Credential::Caller(_) => Arc::new(Token::new("unsigned")),
        };
        Connection::new(self.clone(), self.upstream.dialect.clone(), tokens)
    }

    /// Signs and sends a client's request. Links in the reply start with `link_base`, as the client's other replies do.
    pub(super) async fn relay(&self, context: &Context, mut request: Request, link_base: &str) -> Result<Response> {
        self.credential.sign(&*self.upstream.dialect, &mut request).await?;
        let plan = self.depart(&request)?;
        let response = match &self.upstream.engine {
            Some(engine) => engine.relay(context, request, link_base).await?,
            None => self.upstream.connection.transport().send(context, request).await?,
        };
        Ok(self.arrive(&plan, response))
    }

    /// `reply` as it may be stored.
    pub(super) fn without_token(&self, mut reply: Reply) -> Reply {
        if let Some(signature) = self.notes().signature {
            signature.strike_from(&mut reply);
        }
        reply
    }

    fn depart(&self, request: &Request) -> Result<Plan> {
        let plan = self.upstream.dialect.classify(request)?;
        let signature = Signature::take(&*self.upstream.dialect, &mut request.with_body(""));
        let mut notes = self.notes.lock();
        notes.has_written |= plan.access == Access::Write;
        notes.signature = Some(Arc::new(signature));
        Ok(plan)
    }

    fn arrive(&self, plan: &Plan, response: Response) -> Response {
        let head = Reply::new(response.status, response.headers.clone(), Bytes::new());
        let request_id = self.upstream.dialect.interpret(plan, &head, self.upstream.clock.now()).request_id;
        let mut notes = self.notes.lock();
        // A provider may read after it has written, and it is the write that support will ask about.
        if plan.access == Access::Write || !notes.has_written {
            notes.request_id = request_id;
        }
        response
    }
}

#[async_trait]
impl Transport for Courier {
    async fn send(&self, context: &Context, mut request: Request) -> Result<Response> {
        if let Credential::Caller(signature) = &self.credential
            && request.url.origin() == self.upstream.dialect.base_url().origin()
        {
            signature.put_on(&*self.upstream.dialect, &mut request);
        }
        let plan = self.depart(&request)?;
        Ok(self.arrive(&plan, self.upstream.connection.transport().send(context, request).await?))
    }
}
