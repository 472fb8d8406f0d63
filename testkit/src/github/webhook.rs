use forgegate_core::transport::{HeaderMap, HeaderName, HeaderValue};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// The headers with which GitHub delivers the JSON `body`, as the delivery `id` of `event`, to a hook with `secret`.
pub fn webhook_headers(event: &str, id: &str, secret: &str, body: &[u8]) -> HeaderMap {
    let digest = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).map(|mac| mac.chain_update(body).finalize());
    let signature = format!("sha256={}", digest.map(|digest| hex::encode(digest.into_bytes())).unwrap_or_default());
    let headers = [
        ("content-type", "application/json"),
        ("x-github-delivery", id),
        ("x-github-event", event),
        ("x-hub-signature-256", &signature),
    ];
    let header = |(name, value)| Some((HeaderName::from_static(name), HeaderValue::from_str(value).ok()?));
    headers.into_iter().filter_map(header).collect()
}
