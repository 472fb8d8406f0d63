//! Loads the recorded exchanges that are kept beside the workspace, in `../shared/recorded`.

#![expect(clippy::expect_used, clippy::panic, reason = "a missing or damaged recording fails the test")]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use chrono::{DateTime, Utc};
use forgegate_core::provider::headers;
use forgegate_core::transport::{Reply, Request, StatusCode, Url};
use serde::Deserialize;

/// One recorded request and its reply.
#[derive(Debug)]
#[non_exhaustive]
pub struct Exchange {
    /// The file's name, without `.json`.
    pub name: String,
    /// The method and the URL. Recordings keep no request headers or bodies.
    pub request: Request,
    /// The reply.
    pub reply: Reply,
    /// The reply's `Date`; else a minute before its reset; else 1970.
    pub now: DateTime<Utc>,
    /// How it should be read.
    pub expect: Expect,
}

/// A recording's labels, which are model-labelled. A number is missing where its header is.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Expect {
    /// `ok`, `not_modified`, `primary`, `secondary`, `forbidden`, `unauthorized`, `not_found`, `server_error` or `other`.
    pub class: String,
    /// The budget's name.
    pub resource: Option<String>,
    /// Its limit.
    pub limit: Option<u64>,
    /// What is left of it.
    pub remaining: Option<u64>,
    /// Its reset, in seconds since 1970.
    pub reset_epoch: Option<i64>,
    /// The wait that was asked for, in seconds.
    pub retry_after_s: Option<u64>,
}

#[derive(Deserialize)]
struct Recording {
    request: RequestLine,
    status: u16,
    headers: BTreeMap<String, String>,
    body: String,
    expect: Expect,
}

#[derive(Deserialize)]
struct RequestLine {
    method: String,
    path: String,
}

/// Every exchange of `provider`, sorted by name, with its path put under `base_url`. Panics if there are none.
pub fn load(provider: &str, base_url: &Url) -> Vec<Exchange> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/recorded").join(provider);
    let entries = fs::read_dir(&folder).unwrap_or_else(|error| panic!("cannot read {}: {error}", folder.display()));
    let mut files: Vec<_> = entries.map(|entry| entry.expect("a folder entry").path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    assert!(!files.is_empty(), "{} holds no recordings", folder.display());
    let read = |file: &Path| read(file, base_url).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    files.iter().map(|file| read(file)).collect()
}

fn read(file: &Path, base_url: &Url) -> Result<Exchange, Box<dyn std::error::Error>> {
    let Recording { request, status, headers, body, expect } = serde_json::from_slice(&fs::read(file)?)?;
    let url = format!("{}{}", base_url.as_str().trim_end_matches('/'), request.path).parse()?;
    let mut reply = Reply::new(StatusCode::from_u16(status)?, Default::default(), body.into());
    for (name, value) in headers {
        reply.headers.append(http::HeaderName::try_from(name)?, value.parse()?);
    }
    let before_reset = || DateTime::from_timestamp(expect.reset_epoch? - 60, 0);
    let now = headers::date(&reply).or_else(before_reset).unwrap_or_default();
    let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Exchange { name, request: Request::new(request.method.parse()?, url), reply, now, expect })
}
