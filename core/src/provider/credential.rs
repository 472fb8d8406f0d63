use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::transport::Request;

/// Where a provider's requests can carry a credential, or change whom it acts as.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct CredentialPlaces {
    /// Header names, in lower case.
    pub headers: &'static [&'static str],
    /// Query parameters.
    pub query: &'static [&'static str],
}

impl CredentialPlaces {
    /// In these headers and these query parameters.
    pub const fn new(headers: &'static [&'static str], query: &'static [&'static str]) -> Self {
        Self { headers, query }
    }

    /// The fingerprint of the credential in `request`. One token gives one fingerprint, wherever it is put.
    pub fn fingerprint(&self, request: &Request) -> Fingerprint {
        let mut hasher = Sha256::new_with_prefix(b"forgegate fingerprint");
        let mut is_anonymous = true;
        let mut add = |secret: &[u8]| {
            hasher.update((secret.len() as u64).to_le_bytes());
            hasher.update(secret);
            is_anonymous = false;
        };
        for value in self.headers.iter().flat_map(|name| request.headers.get_all(*name)) {
            add(without_scheme(value.as_bytes()));
        }
        if !self.query.is_empty() {
            let pairs = request.url.query_pairs();
            pairs.filter(|(name, _)| self.query.contains(&name.as_ref())).for_each(|(_, value)| add(value.as_bytes()));
        }
        if is_anonymous { Fingerprint::ANONYMOUS } else { Fingerprint(hasher.finalize().into()) }
    }
}

impl Default for CredentialPlaces {
    /// `Authorization` and `Cookie`.
    fn default() -> Self {
        Self::new(&["authorization", "cookie"], &[])
    }
}

fn without_scheme(value: &[u8]) -> &[u8] {
    let after =
        |scheme: &[u8]| value.split_at_checked(scheme.len()).filter(|(head, _)| head.eq_ignore_ascii_case(scheme));
    after(b"bearer ").or_else(|| after(b"token ")).map_or(value, |(_, secret)| secret).trim_ascii()
}

/// A one-way name for a credential, safe to store and log. It displays as 12 hex digits and serialises as 64.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "hex")] [u8; 32]);

impl Fingerprint {
    /// The fingerprint of a request with no credential.
    pub const ANONYMOUS: Self = Self([0; 32]);

    /// The whole hash.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::ANONYMOUS {
            return f.write_str("anonymous");
        }
        f.write_str(&hex::encode(&self.0[..6]))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(query: &str, headers: &[(&'static str, &str)]) -> Fingerprint {
        let mut request = Request::get(format!("https://forge.test/user?{query}").parse().unwrap());
        for (name, value) in headers {
            request.headers.append(*name, value.parse().unwrap());
        }
        CredentialPlaces::new(&["authorization", "private-token", "sudo"], &["access_token"]).fingerprint(&request)
    }

    #[test]
    fn one_token_has_one_fingerprint_in_every_place() {
        let bearer = fingerprint("", &[("authorization", "Bearer s3cret")]);
        assert_eq!(bearer, fingerprint("page=2", &[("authorization", "token s3cret")]));
        assert_eq!(bearer, fingerprint("", &[("private-token", "s3cret")]));
        assert_eq!(bearer, fingerprint("access_token=s3cret", &[]));
    }

    #[test]
    fn another_token_or_identity_has_another() {
        let own = fingerprint("", &[("private-token", "s3cret")]);
        assert_ne!(own, fingerprint("", &[("private-token", "s3cret2")]));
        assert_ne!(own, fingerprint("", &[("private-token", "s3cret"), ("sudo", "bob")]));
        assert_eq!(fingerprint("page=2", &[]).to_string(), "anonymous");
    }
}
