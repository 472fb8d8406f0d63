use chrono::{DateTime, Utc};
use forgegate::provider::{
    Access, Cost, DataClass, Dialect, Interpretation, Limit, Plan, Reading, Subject, Tag, Verdict, headers,
};
use forgegate::transport::{HeaderMap, Method, Reply, Request, Url};
use forgegate::{LimitKind, RateLimitInfo, Result};

const RESOURCE: &str = "requests";

pub(super) struct TicketsDialect {
    pub(super) base_url: Url,
}

impl Dialect for TicketsDialect {
    fn base_url(&self) -> &Url {
        &self.base_url
    }

    fn classify(&self, request: &Request) -> Result<Plan> {
        let path = request.url.path().strip_prefix(self.base_url.path()).unwrap_or_default();
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let (endpoint, tag) = match segments.as_slice() {
            ["boards", board, "tickets"] => ("/boards/{board}/tickets", Subject::named(board).listing()),
            ["boards", board, "tickets", number] => {
                ("/boards/{board}/tickets/{number}", Subject::named(board).item(number))
            }
            ["boards", board, "tickets", number, "notes"] => {
                ("/boards/{board}/tickets/{number}/notes", Subject::named(board).item(number))
            }
            // What is not understood may depend on anything, or change anything.
            _ => ("/{other}", Tag::everything()),
        };
        let is_read = matches!(request.method, Method::GET | Method::HEAD);
        let access = if is_read { Access::Read(DataClass::Item) } else { Access::Write };
        Ok(Plan::builder()
            .access(access)
            .endpoint(endpoint)
            .costs(vec![Cost::new(RESOURCE, 1)])
            .tags(vec![tag])
            .build())
    }

    fn interpret(&self, _: &Plan, reply: &Reply, now: DateTime<Utc>) -> Interpretation {
        let verdict = match reply.status.as_u16() {
            200..=299 => Verdict::Fine,
            429 => {
                let limit = Limit::builder().kind(LimitKind::Primary).scope(RESOURCE);
                Verdict::Limited(limit.maybe_retry_after(headers::retry_after(reply, now)).build())
            }
            500.. => Verdict::Transient,
            _ => Verdict::Other,
        };
        let reading = headers::number(reply, "quota-left").map(|left| {
            let reading = Reading::builder().resource(RESOURCE).remaining(left);
            let reading = reading.maybe_limit(headers::number(reply, "quota-limit"));
            reading.maybe_reset_at(headers::epoch_seconds(reply, "quota-reset")).build()
        });
        Interpretation::builder().verdict(verdict).readings(reading.into_iter().collect()).build()
    }

    fn write_quota(&self, quota: &RateLimitInfo, headers: &mut HeaderMap) {
        if let (Some(left), Some(reset_at)) = (quota.remaining, quota.reset_at) {
            headers.insert("quota-left", left.into());
            headers.insert("quota-reset", reset_at.timestamp().into());
        }
    }
}
