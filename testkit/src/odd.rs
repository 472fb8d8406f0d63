use bon::Builder;
use chrono::{DateTime, Utc};
use fastrand::Rng;
use forgegate_core::RateLimitInfo;
use forgegate_core::provider::{Dialect, Token, Verdict, Webhook, headers};
use forgegate_core::transport::{HeaderMap, HeaderValue, Method, Reply, Request, StatusCode};
use serde_json::{Value, json};

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "", " ", "0", "1", "-1", "7", "1.5", "1e400", "NaN", "4294967296", "9223372036854775807", "-9223372036854775808",
    "18446744073709551615", "99999999999999999999999", "1700000000", "1700000000000", "..", "/", "//", "%", "%2F", "%ff",
    "?", "#", "&", "=", ",", ";", "\"", "\\", "<", ">", "{", "}", "[", "(", "$", "\0", "\n", "é", "日本語", "🦀", "null",
    "true", "rel=\"next\"", "Sat, 18 Nov 2023 21:48:00 GMT", "2026-03-01T04:35:00Z", "+262142-12-31T23:59:59Z",
];
const COMMON_HEADERS: &[&str] = &["retry-after", "date", "link", "location", "etag", "content-type", "accept"];
const COMMON_BODIES: &[&str] = &["{}", "[]", "<html>", r#"{"message":"no","data":null,"errors":[{"message":"no"}]}"#];
const METHODS: &[&str] = &["GET", "GET", "GET", "POST", "POST", "POST", "PUT", "PATCH", "DELETE", "HEAD", "PURGE"];
const STATUSES: &[u16] = &[200, 200, 200, 201, 202, 204, 302, 304, 400, 401, 403, 404, 422, 429, 429, 500, 502, 999];

/// Seeded odd requests and replies, made by damaging a provider's own, to show that none makes its [`Dialect`] panic.
///
/// ```no_run
/// # fn test(dialect: &dyn forgegate_core::provider::Dialect) {
/// forgegate_testkit::OddInputs::builder()
///     .paths(&["/repos/octo/app/pulls/7?page=2", "/graphql"])
///     .headers(&["x-ratelimit-remaining"])
///     .request_bodies(&[r#"{"query":"{ viewer { login } }"}"#])
///     .build()
///     .exercise(dialect);
/// # }
/// ```
#[derive(Debug, Clone, Builder)]
pub struct OddInputs<'a> {
    /// Paths below the base URL, with queries.
    paths: &'a [&'a str],
    /// The names of the headers that the dialect reads.
    #[builder(default)]
    headers: &'a [&'a str],
    /// Values that mean something in those headers, beside numbers and dates.
    #[builder(default)]
    header_values: &'a [&'a str],
    /// Bodies of requests.
    #[builder(default)]
    request_bodies: &'a [&'a str],
    /// Bodies of replies.
    #[builder(default)]
    reply_bodies: &'a [&'a str],
    /// How many exchanges to make.
    #[builder(default = 3000)]
    rounds: u32,
    /// The same seed gives the same inputs.
    #[builder(default)]
    seed: u64,
}

impl OddInputs<'_> {
    /// Calls the methods of `dialect` on each exchange.
    ///
    /// # Panics
    /// If the dialect does, asks for a wait of more than a day, or accepts none of the requests.
    pub fn exercise(&self, dialect: &dyn Dialect) {
        let mut random = Rng::with_seed(self.seed);
        let accepted = (0..self.rounds).filter_map(|_| self.round(dialect, &mut random)).count();
        assert!(accepted > 0, "the dialect accepted none of the requests");
    }

    /// Verifies and parses the request bodies as webhooks.
    ///
    /// # Panics
    /// If the dialect does, takes an unsigned one for genuine, or finds no change in any.
    pub fn exercise_webhooks(&self, dialect: &dyn Dialect) {
        let (mut random, secret) = (Rng::with_seed(self.seed), Token::new("never sent"));
        let is_understood = |_: &u32| {
            let (headers, body) = (self.some_headers(&mut random), body(&mut random, self.request_bodies));
            let webhook = Webhook::new(&headers, &body);
            assert!(dialect.verify_webhook(webhook, &secret, DateTime::UNIX_EPOCH).is_err(), "{headers:?} passed");
            dialect.parse_webhook(webhook).is_ok_and(|delivery| !delivery.tags.is_empty())
        };
        assert!((0..self.rounds).filter(is_understood).count() > 0, "the dialect understood none of the webhooks");
    }

    fn round(&self, dialect: &dyn Dialect, random: &mut Rng) -> Option<()> {
        let url = dialect.resolve(&self.path(random)).ok()?;
        let mut request = Request::new(Method::try_from(pick(random, &[METHODS])).ok()?, url);
        request.headers = self.some_headers(random);
        request.body = body(random, self.request_bodies).into();
        dialect.credential_places().fingerprint(&request);
        dialect.authorize(&Token::new(pick(random, &[WORDS])), &mut HeaderMap::new()).ok();
        dialect.is_api_link(&request.url.path().split('/').skip(random.usize(..6)).collect::<Vec<_>>());
        let plan = dialect.classify(&request).ok()?;

        let status = StatusCode::from_u16(*random.choice(STATUSES)?).ok()?;
        let mut reply = Reply::new(status, self.some_headers(random), body(random, self.reply_bodies).into());
        let now = DateTime::from_timestamp(random.i64(0..4_000_000_000), 0)?;
        let interpretation = dialect.interpret(&plan, &reply, now);
        if let Verdict::Limited(limit) = &interpretation.verdict {
            let wait = limit.retry_after.unwrap_or_default();
            assert!(wait <= headers::MAX_WAIT, "{:?} asks for a wait of {wait:?}", reply.headers);
        }
        dialect.learn(&request, &plan, &reply);
        dialect.error_message(&reply);
        let read = interpretation.readings.iter().map(|reading| &reading.resource);
        for resource in read.chain(plan.costs.iter().map(|cost| &cost.resource)) {
            dialect.budget(resource);
            dialect.write_quota(&quota(random, resource), &mut reply.headers);
        }
        Some(())
    }

    fn path(&self, random: &mut Rng) -> String {
        let mut segments: Vec<_> = pick(random, &[self.paths]).split('/').skip(1).collect();
        for _ in 0..random.usize(..3) {
            let at = random.usize(..=segments.len());
            let word = random.bool().then(|| pick(random, &[WORDS]));
            segments.splice(at..(at + random.usize(..2)).min(segments.len()), word);
        }
        format!("/{}", segments.join("/"))
    }

    fn some_headers(&self, random: &mut Rng) -> HeaderMap {
        let header = |name: &&str| {
            let value = pick(random, &[WORDS, self.header_values]);
            let value = HeaderValue::from_bytes(&damaged(random, value)).ok().filter(|_| random.u8(..4) > 0)?;
            Some((name.parse().ok()?, value))
        };
        self.headers.iter().chain(COMMON_HEADERS).filter_map(header).collect()
    }
}

/// A word from one of the `lists`, each of which is as likely as the others.
fn pick<'a>(random: &mut Rng, lists: &[&[&'a str]]) -> &'a str {
    let lists: Vec<_> = lists.iter().filter(|list| !list.is_empty()).collect();
    random.choice(lists).and_then(|list| random.choice(list.iter().copied())).unwrap_or_default()
}

/// `text`, half of the time with a stretch of it replaced, which may split a character.
fn damaged(random: &mut Rng, text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    if random.bool() {
        let start = random.usize(..=bytes.len());
        bytes.splice(start..random.usize(start..=bytes.len()), pick(random, &[WORDS]).bytes());
    }
    bytes
}

fn body(random: &mut Rng, samples: &[&str]) -> Vec<u8> {
    let sample = pick(random, &[samples, samples, samples, COMMON_BODIES]);
    match (serde_json::from_str(sample), random.u8(..50)) {
        (_, 0) => vec![b'['; 10_000],
        (Ok(mut value), 15..) => {
            damage_one_value(random, &mut value);
            value.to_string().into()
        }
        _ => damaged(random, sample),
    }
}

fn damage_one_value(random: &mut Rng, value: &mut Value) {
    let children: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        Value::String(text) if random.bool() => return *text = String::from_utf8_lossy(&damaged(random, text)).into(),
        _ => Vec::new(),
    };
    if let Some(child) = random.choice(children).filter(|_| random.u8(..6) > 0) {
        return damage_one_value(random, child);
    }
    let word = pick(random, &[WORDS]);
    let others =
        [json!(word), json!([word]), json!({}), json!(u64::MAX), serde_json::from_str(word).unwrap_or_default()];
    *value = random.choice(others).unwrap_or_default();
}

fn quota(random: &mut Rng, resource: &str) -> RateLimitInfo {
    let mut amount = || random.choice([None, Some(0), Some(1), Some(5000), Some(u64::MAX)]).flatten();
    let quota = RateLimitInfo::builder().resource(resource).maybe_limit(amount()).maybe_remaining(amount());
    let resets = [None, Some(DateTime::UNIX_EPOCH), Some(DateTime::<Utc>::MIN_UTC), Some(DateTime::<Utc>::MAX_UTC)];
    quota.maybe_reset_at(random.choice(resets).flatten()).is_limited(random.bool()).build()
}
