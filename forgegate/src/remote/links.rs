use std::sync::Arc;

use forgegate_core::provider::{Access, Dialect};
use forgegate_core::transport::{Buffered, Bytes, HeaderValue, Response, Url, header};
use forgegate_core::{Error, ErrorKind, Result};
use serde_json::Value;
use url::Position;

const LARGEST_BODY: usize = 32 << 20;

/// Turns the provider's URLs into the gateway's, and the links that the gateway rewrote back again.
pub(super) struct Links {
    /// What the gateway puts in place of `root`.
    prefix: String,
    root: String,
    dialect: Arc<dyn Dialect>,
}

impl Links {
    pub(super) fn new(prefix: String, dialect: Arc<dyn Dialect>) -> Self {
        Self { prefix, root: dialect.base_url().as_str().trim_end_matches('/').to_owned(), dialect }
    }

    /// The URL at which the gateway serves `url`.
    pub(super) fn at_gateway(&self, url: &Url) -> Result<Url> {
        // An API may reach outside its root, as GraphQL beside `/api/v3` does. Only the dialect knows which path leads there.
        let whole = &url[Position::BeforePath..Position::AfterQuery];
        let tails = whole.match_indices('/').filter_map(|(start, _)| whole.get(start..));
        let mut paths =
            url.as_str().strip_prefix(&self.root).filter(|path| path.starts_with('/')).into_iter().chain(tails);
        let path = paths.find(|path| {
            self.dialect.resolve(path).is_ok_and(|it| it[..Position::AfterQuery] == url[..Position::AfterQuery])
        });
        path.and_then(|path| format!("{}{path}", self.prefix).parse().ok())
            .ok_or_else(|| Error::new(ErrorKind::InvalidInput, "the gateway serves only URLs under the API's root"))
    }

    /// `response` as the provider gave it, so that its links can be signed and followed.
    pub(super) async fn restore(&self, response: Response, access: Access) -> Result<Response> {
        let (mut head, body) = response.into_parts();
        for (_, value) in head.headers.iter_mut().filter(|(name, _)| [header::LINK, header::LOCATION].contains(name)) {
            let restored = value.to_str().ok().map(|text| {
                self.restored(text)
                    .unwrap_or_else(|| text.replace(&format!("<{}", self.prefix), &format!("<{}", self.root)))
            });
            if let Some(restored) = restored.and_then(|text| HeaderValue::try_from(text).ok()) {
                *value = restored;
            }
        }
        if access == Access::Stream || !head.header("content-type").is_some_and(|kind| kind.contains("json")) {
            return Ok(head.with_body(body));
        }
        let body = match body.buffer(LARGEST_BODY).await? {
            Buffered::Whole(bytes) => {
                head.headers.remove(header::CONTENT_LENGTH);
                self.restored_json(&bytes).unwrap_or(bytes).into()
            }
            Buffered::TooLarge(body) => body,
        };
        Ok(head.with_body(body))
    }

    fn restored(&self, link: &str) -> Option<String> {
        link.strip_prefix(&self.prefix).map(|rest| format!("{}{rest}", self.root))
    }

    fn restored_json(&self, bytes: &[u8]) -> Option<Bytes> {
        memchr::memmem::find(bytes, self.prefix.as_bytes())?;
        let mut json = serde_json::from_slice(bytes).ok()?;
        self.restore_value(&mut json, &mut Vec::new()).then(|| json.to_string().into())
    }

    /// Whether a link was found. The parser has bounded the depth.
    fn restore_value<'a>(&self, value: &'a mut Value, path: &mut Vec<&'a str>) -> bool {
        let mut has_changed = false;
        match value {
            Value::String(text) => {
                if let Some(link) = self.restored(text).filter(|_| self.dialect.is_api_link(path)) {
                    (*text, has_changed) = (link, true);
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| has_changed |= self.restore_value(item, path)),
            Value::Object(members) => {
                for (name, member) in members {
                    path.push(name);
                    has_changed |= self.restore_value(member, path);
                    path.pop();
                }
            }
            _ => {}
        }
        has_changed
    }
}
