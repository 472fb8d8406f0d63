use serde_json::Value;

use super::{Plan, Tag};
use crate::transport::{Method, Reply, Request, header};

/// What a client's write is for, as the write queue needs to know it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Intent {
    /// What it does.
    pub kind: WriteKind,
    /// The item that it changes or adds to, or else the repository. Queued writes to one target keep their order.
    pub target: Option<Tag>,
    /// How to tell whether it landed, after its reply was lost. Set it only if the provider refuses a second copy,
    /// because without the evidence the write is sent again.
    pub evidence: Option<Evidence>,
}

/// The kinds of write that the queue treats apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteKind {
    /// A new comment.
    Comment,
    /// A new issue.
    NewIssue,
    /// A merge that the provider refuses once the head has moved.
    GuardedMerge,
    /// A merge of whatever the head then is. It is never queued, since it could land commits that nobody has seen.
    UnguardedMerge,
    /// Anything else.
    Other,
}

/// A read, and what its reply holds if a write landed.
#[derive(Debug)]
pub struct Evidence {
    request: Request,
    expected: Vec<(&'static str, Value)>,
}

impl Intent {
    /// A write of `kind` whose target is the first tag of its `plan`.
    pub fn new(kind: WriteKind, plan: &Plan) -> Self {
        Self { kind, target: plan.tags.first().cloned(), evidence: None }
    }

    /// What the last segment of a REST path usually means. A merge counts as unguarded.
    pub fn by_path(request: &Request, plan: &Plan) -> Self {
        let last = request.url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let kind = match (last.trim_end_matches(".json").to_ascii_lowercase().as_str(), request.method.as_str()) {
            ("comment" | "comments" | "notes" | "replies", "POST") => WriteKind::Comment,
            ("issue" | "issues", "POST") => WriteKind::NewIssue,
            ("merge", "POST" | "PUT") => WriteKind::UnguardedMerge,
            _ => WriteKind::Other,
        };
        Self::new(kind, plan)
    }

    /// The merge of the item `key` in the repository of `plan`. It is guarded if there is `evidence` of its head.
    pub fn merge(plan: &Plan, key: impl ToString, evidence: Option<Evidence>) -> Self {
        let kind = if evidence.is_some() { WriteKind::GuardedMerge } else { WriteKind::UnguardedMerge };
        Self { kind, target: plan.tags.first().map(|tag| tag.subject.item(key)), evidence }
    }
}

impl Evidence {
    /// A GET, with the headers of `write`, of its path up to the last segment.
    pub fn in_parent(write: &Request) -> Self {
        let mut url = write.url.clone();
        url.set_query(None);
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().pop();
        }
        let mut request = Request { method: Method::GET, url, ..write.with_body("") };
        request.headers.remove(header::CONTENT_TYPE);
        Self { request, expected: Vec::new() }
    }

    /// A GraphQL `query` of the variable `$id`, sent as the mutation `write` is.
    pub fn in_query(write: &Request, query: &str, id: &str) -> Self {
        let body = serde_json::json!({ "query": query, "variables": { "id": id } });
        Self { request: write.with_body(body.to_string()), expected: Vec::new() }
    }

    /// The write landed only if the reply has `value` at the JSON `pointer`.
    #[must_use]
    pub fn showing(mut self, pointer: &'static str, value: impl Into<Value>) -> Self {
        self.expected.push((pointer, value.into()));
        self
    }

    /// The read.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Whether `reply`, to that read, shows that the write landed.
    pub fn is_in(&self, reply: &Reply) -> bool {
        let holds = |json: Value| self.expected.iter().all(|(pointer, value)| json.pointer(pointer) == Some(value));
        reply.status.is_success() && reply.json().is_ok_and(holds)
    }
}
