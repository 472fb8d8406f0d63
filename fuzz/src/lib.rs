//! What the targets share. An input is text in parts, with a line of `---` between them, so that seeds can be read.

use std::sync::{Arc, LazyLock};

use chrono::{DateTime, Utc};
use forgegate::provider::Dialect;
use forgegate::transport::{HeaderMap, HeaderValue, header};
use forgegate::{Forgegate, UpstreamConfig};

/// The root of every dialect. Nothing is sent to it.
pub const ROOT: &str = "https://api.forge.test";

/// The time in the seeds.
pub const NOW: DateTime<Utc> = DateTime::from_timestamp_nanos(1_800_000_000_000_000_000);

/// The dialect of each provider.
pub static DIALECTS: LazyLock<Vec<Arc<dyn Dialect>>> = LazyLock::new(|| {
    let mut builder = Forgegate::builder();
    for name in ["github", "gitlab", "linear", "jira", "bitbucket", "gitea"] {
        builder = builder.upstream(name, UpstreamConfig::new(name).base_url(format!("https://{name}.test")));
    }
    let forgegate = builder.build().unwrap();
    forgegate.upstreams().map(|upstream| upstream.plugin().dialect(ROOT.parse().unwrap())).collect()
});

/// The first `N` parts of `input`. Those that it lacks are empty.
pub fn parts<const N: usize>(mut input: &[u8]) -> [&[u8]; N] {
    const BREAK: &[u8] = b"\n---\n";
    std::array::from_fn(|_| {
        let (part, rest) = input.split_at(input.windows(BREAK.len()).position(|it| it == BREAK).unwrap_or(input.len()));
        input = rest.get(BREAK.len()..).unwrap_or_default();
        part
    })
}

/// Those lines of `text` that are headers.
pub fn header_map(text: &[u8]) -> HeaderMap {
    let header = |line: &[u8]| {
        let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':')?);
        Some((header::HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(value[1..].trim_ascii()).ok()?))
    };
    text.split(|&byte| byte == b'\n').filter_map(header).collect()
}
