use std::time::Duration;

use chrono::{DateTime, TimeDelta};
use forgegate_core::provider::{Connection, headers};
use forgegate_core::transport::{Request, Response};
use forgegate_core::{Context, ErrorKind, Fetched, Freshness, Listing, Result};

use crate::script::{answer, connect, url};

async fn list(connection: &Connection) -> Result<Fetched<Listing<usize>>> {
    connection.pages(&Context::default(), url("list?1"), |reply| Ok((reply.json()?, headers::next_link(reply)))).await
}

fn number(request: &Request) -> usize {
    request.url.query().unwrap().parse().unwrap()
}

/// One of the pages up to `last`, each of which holds its own number.
fn page(request: &Request, last: usize) -> Response {
    let link = format!("<{}?{}>; rel=\"next\"", url("list"), number(request) + 1);
    let link = (number(request) < last).then_some(("link", link.as_str()));
    answer(200, link.as_slice(), format!("[{}]", number(request)))
}

#[tokio::test]
async fn a_list_is_cut_off_only_past_the_most_pages() {
    const MOST: usize = Connection::MAX_PAGES;
    for (last, read, is_truncated) in [(1, 1, false), (3, 3, false), (MOST, MOST, false), (MOST + 1, MOST, true)] {
        let (connection, script) = connect(move |request| page(request, last));
        assert_eq!(list(&connection).await.unwrap().value, Listing::new((1..=read).collect(), is_truncated));
        assert_eq!(script.received().len(), read);
    }
}

#[tokio::test]
async fn a_page_that_links_to_itself_does_not_go_on_for_ever() {
    let (connection, script) = connect(|_| answer(200, &[("link", "<https://forge.test/api/list?1>; rel=next")], "[]"));
    assert!(list(&connection).await.unwrap().value.is_truncated);
    assert_eq!(script.received().len(), Connection::MAX_PAGES);
}

#[tokio::test]
async fn a_link_to_another_origin_is_refused_and_not_followed() {
    let origins =
        ["https://other.test", "http://forge.test", "https://forge.test:8443", "https://forge.test@other.test"];
    for origin in origins {
        let link = format!("<{origin}/api/list?2>; rel=next");
        let (connection, script) = connect(move |_| answer(200, &[("link", &link)], "[1]"));
        assert_eq!(list(&connection).await.unwrap_err().kind(), ErrorKind::InvalidInput, "{origin}");
        assert_eq!(script.received(), ["GET https://forge.test/api/list?1 Bearer s3cret"]);
    }
}

#[tokio::test]
async fn a_later_page_that_fails_gives_an_error_and_not_a_short_list() {
    for (status, kind) in [(429, ErrorKind::RateLimited), (502, ErrorKind::Unavailable), (200, ErrorKind::InvalidReply)]
    {
        let (connection, _) =
            connect(move |request| if number(request) == 2 { answer(status, &[], "<html>") } else { page(request, 3) });
        assert_eq!(list(&connection).await.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn a_list_is_as_old_as_its_oldest_page() {
    let (connection, _) = connect(|request| {
        let (mut response, now) = (page(request, 3), DateTime::UNIX_EPOCH);
        let age = TimeDelta::seconds(if number(request) == 2 { 40 } else { 1 });
        response.freshness = Some(Freshness::of_cached(now - age, Duration::from_secs(60), now));
        response
    });
    assert_eq!(list(&connection).await.unwrap().age(), Duration::from_secs(40));
}
