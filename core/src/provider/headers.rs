//! Parsers for the headers that several providers share. Each gives `None` for a missing or malformed header.

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::TimeExt;
use crate::transport::{Response, Url};

/// The longest wait that a provider's header can ask for.
pub const MAX_WAIT: Duration = Duration::from_secs(24 * 3600);

/// The header `name` as a whole number that is not negative.
pub fn number<B>(reply: &Response<B>, name: &str) -> Option<u64> {
    reply.header(name)?.parse().ok()
}

/// The header `name` as seconds since 1970.
pub fn epoch_seconds<B>(reply: &Response<B>, name: &str) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp(number(reply, name)?.try_into().ok()?, 0)
}

/// The provider's own clock, from `Date`.
pub fn date<B>(reply: &Response<B>) -> Option<DateTime<Utc>> {
    http_date(reply.header("date")?)
}

/// `Retry-After`, given in seconds or as a date, held between 1 s and [`MAX_WAIT`].
pub fn retry_after<B>(reply: &Response<B>, now: DateTime<Utc>) -> Option<Duration> {
    let wait = match number(reply, "retry-after") {
        Some(seconds) => Duration::from_secs(seconds),
        None => http_date(reply.header("retry-after")?)?.since(date(reply).unwrap_or(now)),
    };
    Some(wait.clamp(Duration::from_secs(1), MAX_WAIT))
}

/// The target of `rel="next"` in `Link`.
pub fn next_link<B>(reply: &Response<B>) -> Option<Url> {
    let values = reply.headers.get_all("link").iter().filter_map(|value| value.to_str().ok());
    // A URL may hold commas but never angle brackets, so links are told apart by those.
    values.flat_map(|value| value.split('<')).find_map(|link| {
        let (target, parameters) = link.split_once('>')?;
        let mut relations = parameters.split([';', ',']).filter_map(|parameter| parameter.trim().strip_prefix("rel="));
        relations.any(|names| names.split(['"', ' ']).any(|name| name == "next")).then(|| target.parse().ok())?
    })
}

fn http_date(text: &str) -> Option<DateTime<Utc>> {
    DateTime::parse_from_rfc2822(text).ok().map(|time| time.to_utc())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::StatusCode;

    fn reply(headers: &[(&'static str, &str)]) -> Response<()> {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Response::new(StatusCode::OK, headers, ())
    }

    #[test]
    fn retry_after_takes_seconds_or_a_date_on_the_providers_clock() {
        let wait = |headers| retry_after(&reply(headers), DateTime::UNIX_EPOCH).map(|wait| wait.as_secs());
        assert_eq!(wait(&[("retry-after", " 8")]), Some(8));
        assert_eq!(wait(&[("retry-after", "0")]), Some(1));
        assert_eq!(wait(&[("retry-after", "99999999999")]), Some(86_400));
        assert_eq!(wait(&[("retry-after", "-3")]), None);
        let dated = [("retry-after", "Sat, 18 Nov 2023 21:48:00 GMT"), ("date", "Sat, 18 Nov 2023 21:47:18 GMT")];
        assert_eq!(wait(&dated), Some(42));
    }

    #[test]
    fn the_next_link_may_hold_commas_and_come_second() {
        let link = r#"<https://forge.test/?page=1>; rel="prev", <https://forge.test/?labels=a,b&page=3>; rel="next""#;
        assert_eq!(next_link(&reply(&[("link", link)])).unwrap().query(), Some("labels=a,b&page=3"));
        assert_eq!(next_link(&reply(&[("link", r#"<https://forge.test/?rel=next>; rel="last""#)])), None);
    }

    #[test]
    fn no_header_gives_a_panic_or_an_unbounded_wait() {
        let pieces =
            ["<", ">", ";", ",", "rel=", "\"", "next", " ", "9", "18446744073709551615", "-", "GMT", "http://a/"];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..3000 {
            let text: String = (0..random.usize(..8)).map(|_| random.choice(pieces).unwrap()).collect();
            let reply = reply(&[("link", &text), ("retry-after", &text), ("date", &text)]);
            let _ = (next_link(&reply), epoch_seconds(&reply, "date"));
            assert!(retry_after(&reply, DateTime::UNIX_EPOCH).is_none_or(|wait| wait <= MAX_WAIT));
        }
    }
}
