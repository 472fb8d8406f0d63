use std::fmt;

use bon::Builder;
use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{Alias, DataClass, Tag, Token};
use crate::transport::HeaderMap;
use crate::{Check, Error, ErrorKind, Event, Result};

/// A webhook request as it arrived. `Debug` shows only its size, since a header may hold the secret.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Webhook<'a> {
    /// The headers.
    pub headers: &'a HeaderMap,
    /// The body, byte for byte.
    pub body: &'a [u8],
}

/// What a verified webhook means. The default means nothing, and is right for an event that the provider does not know.
#[derive(Debug, Clone, Default, PartialEq, Eq, Builder)]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct Delivery {
    /// The provider's id, which a redelivery keeps. Without one, a hash of the body stands in.
    pub id: Option<String>,
    /// The repository, team or project that it is about, as a config names it.
    pub repository: Option<String>,
    /// What changed, as for a write.
    #[builder(default)]
    pub tags: Vec<Tag>,
    /// What the ids in it stand for.
    #[builder(default)]
    pub aliases: Vec<Alias>,
    /// The head commits of the pull requests that it names, so that a later check on one reaches its pull request.
    #[builder(default)]
    pub heads: Vec<Head>,
    /// The kinds of data whose changes a hook that sends this announces. Empty for a ping.
    #[builder(default)]
    pub covers: Vec<DataClass>,
    /// What happened, where the payload tells.
    #[builder(default)]
    pub events: Vec<Event>,
    /// A failed check whose payload names neither a pull request nor the default branch. Forgegate looks them up.
    pub failed_commit: Option<FailedCommit>,
}

/// A pull request and its head commit.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Head {
    /// The pull request, from [`Subject::item`](super::Subject::item).
    pub pull: Tag,
    /// The commit, from [`Subject::commit`](super::Subject::commit).
    pub commit: Tag,
}

/// A commit on which a check failed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedCommit {
    /// The commit's hash.
    pub sha: String,
    /// The check.
    pub check: Check,
}

impl Head {
    /// The head of `pull` is `commit`.
    pub fn new(pull: Tag, commit: Tag) -> Self {
        Self { pull, commit }
    }
}

impl FailedCommit {
    /// `check` failed on the commit `sha`.
    pub fn new(sha: impl Into<String>, check: Check) -> Self {
        Self { sha: sha.into(), check }
    }
}

impl<'a> Webhook<'a> {
    /// A request with these headers and this body.
    pub fn new(headers: &'a HeaderMap, body: &'a [u8]) -> Self {
        Self { headers, body }
    }

    /// A header's text; `None` if it is missing, empty or not ASCII.
    pub fn header(&self, name: &str) -> Option<&'a str> {
        self.headers.get(name)?.to_str().ok().map(str::trim).filter(|text| !text.is_empty())
    }

    /// A header's text, or an [`ErrorKind::InvalidInput`] error that names it.
    pub fn required_header(&self, name: &str) -> Result<&'a str> {
        self.header(name).ok_or_else(|| Error::new(ErrorKind::InvalidInput, format!("the header {name} is missing")))
    }

    /// Checks that the header `name` holds `prefix` and the HMAC-SHA256 of the body under `secret`, in hex.
    pub fn verify_signature(&self, name: &str, prefix: &str, secret: &Token) -> Result<()> {
        let signature = hex::decode(self.proof(name)?.strip_prefix(prefix).unwrap_or_default()).unwrap_or_default();
        accept_if(hmac_matches(secret.expose().as_bytes(), &[self.body], &signature), name)
    }

    /// Checks, in constant time, that the header `name` holds `secret` itself.
    pub fn verify_secret(&self, name: &str, secret: &Token) -> Result<()> {
        // Hashing first hides the secret's length too.
        let (given, expected) = (Sha256::digest(self.proof(name)?), Sha256::digest(secret.expose()));
        accept_if(given.as_slice().ct_eq(expected.as_slice()).into(), name)
    }

    /// The body as JSON, which a form holds in its first field, `payload`.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidInput`] if it is not a `T`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let media_type = self.header("content-type").and_then(|value| value.split(';').next()).unwrap_or_default();
        let parsed = if media_type.trim().eq_ignore_ascii_case("application/x-www-form-urlencoded") {
            // No signature covers the media type, so a later field could be a user's text inside signed JSON.
            let (_, payload) = url::form_urlencoded::parse(self.body)
                .next()
                .filter(|(name, _)| name == "payload")
                .ok_or_else(|| Error::new(ErrorKind::InvalidInput, "the form's first field is not called payload"))?;
            serde_json::from_str(&payload)
        } else {
            serde_json::from_slice(self.body)
        };
        parsed.map_err(|error| Error::new(ErrorKind::InvalidInput, format!("the payload is malformed: {error}")))
    }

    fn proof(&self, name: &str) -> Result<&'a str> {
        let message = || format!("the header {name} is missing; give the webhook a secret");
        self.header(name).ok_or_else(|| Error::new(ErrorKind::Unauthorized, message()))
    }
}

impl fmt::Debug for Webhook<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Webhook({} bytes)", self.body.len())
    }
}

/// Whether `signature` is the HMAC-SHA256 under `key` of `parts` joined, compared in constant time.
///
/// Anyone can sign with an empty key, so nothing matches under one.
pub fn hmac_matches(key: &[u8], parts: &[&[u8]], signature: &[u8]) -> bool {
    !key.is_empty()
        && Hmac::<Sha256>::new_from_slice(key).is_ok_and(|mut mac| {
            parts.iter().for_each(|part| mac.update(part));
            mac.verify_slice(signature).is_ok()
        })
}

fn accept_if(is_genuine: bool, header: &str) -> Result<()> {
    let message = || format!("the header {header} does not match the webhook secret");
    is_genuine.then_some(()).ok_or_else(|| Error::new(ErrorKind::Unauthorized, message()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Test case 2 of RFC 4231.
    const DIGEST: &str = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
    const BODY: &[u8] = b"what do ya want for nothing?";

    fn headers(name: &'static str, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())])
    }

    #[test]
    fn only_the_whole_signature_of_these_bytes_under_this_secret_passes() {
        let verify = |signature: &str, body, secret| {
            let headers = headers("signature", signature);
            Webhook::new(&headers, body).verify_signature("signature", "sha256=", &Token::new(secret)).is_ok()
        };
        let signature = format!("sha256={DIGEST}");
        assert!(verify(&signature, BODY, "Jefe"));
        assert!(!verify(&signature, b"what do ya want for nothing? ", "Jefe"));
        assert!(!verify(&signature, BODY, "jefe"));
        for wrong in [DIGEST, "", "sha256=", "sha256=5bdcc146", "sha256=zz"] {
            assert!(!verify(wrong, BODY, "Jefe"), "{wrong}");
        }
    }

    #[test]
    fn an_empty_secret_accepts_nothing() {
        let signature = Hmac::<Sha256>::new_from_slice(b"").unwrap().chain_update(BODY).finalize().into_bytes();
        assert!(!hmac_matches(b"", &[BODY], &signature));
        let verify = |given, secret| {
            Webhook::new(&headers("token", given), BODY).verify_secret("token", &Token::new(secret)).is_ok()
        };
        assert_eq!([verify("s3cret", "s3cret"), verify("s3cre", "s3cret"), verify("", "")], [true, false, false]);
    }

    #[test]
    fn a_form_holds_its_json_in_the_payload_field() {
        let form = headers("content-type", "application/x-www-form-urlencoded; charset=utf-8");
        let parse = |body: &[u8]| Webhook::new(&form, body).json::<Value>().map_err(|error| error.kind());
        assert_eq!(parse(b"payload=%7B%22a%22%3A%22b+c%22%7D"), Ok(json!({"a": "b c"})));
        assert_eq!(parse(b"other=1"), Err(ErrorKind::InvalidInput));
    }
}
