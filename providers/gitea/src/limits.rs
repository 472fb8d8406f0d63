use chrono::{DateTime, Utc};
use forgegate_core::LimitKind;
use forgegate_core::provider::{Interpretation, Limit, Verdict, headers};
use forgegate_core::transport::Reply;

/// The one budget. Gitea states no limit for it, so it only counts, unless the config assumes one.
pub(crate) const REQUESTS: &str = "requests";

pub(crate) fn interpret(reply: &Reply, now: DateTime<Utc>) -> Interpretation {
    let verdict = match reply.status.as_u16() {
        200..=299 | 304 => Verdict::Fine,
        // Gitea sends none itself, but a proxy in front may, with any body.
        429 => Verdict::Limited(
            Limit::builder().kind(LimitKind::Secondary).maybe_retry_after(headers::retry_after(reply, now)).build(),
        ),
        408 | 500 | 502..=504 => Verdict::Transient,
        _ => Verdict::Other,
    };
    Interpretation::builder().verdict(verdict).maybe_request_id(reply.header("x-request-id").map(str::to_owned)).build()
}
