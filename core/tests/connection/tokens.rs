//! Where the token goes: redirects, other hosts, and renewal.

use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use forgegate_core::provider::{Token, TokenSource};
use forgegate_core::transport::{Method, Request};
use forgegate_core::{Context, ErrorKind, Result};

use crate::script::{answer, connect, connect_as, get, url};

/// What is sent after the first request, which is answered with `status` and `location`.
async fn followed(method: Method, status: u16, location: &'static str) -> Vec<String> {
    let (connection, script) = connect(move |request| match request.url.path() {
        "/api/old" => answer(status, &[("location", location)], ""),
        _ => answer(200, &[], ""),
    });
    connection.send(&Context::default(), Request::new(method, url("old"))).await.unwrap();
    script.received().split_off(1)
}

#[tokio::test]
async fn only_the_api_and_its_upload_host_are_sent_requests() {
    let (connection, script) = connect(|_| answer(200, &[], ""));
    connection.send(&Context::default(), get("https://uploads.forge.test/asset")).await.unwrap();
    let error = connection.send(&Context::default(), get("https://forge.test.other.test/")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_eq!(script.received(), ["GET https://uploads.forge.test/asset Bearer s3cret"]);
}

#[tokio::test]
async fn a_read_follows_a_redirect_and_leaves_its_token_at_home() {
    assert_eq!(followed(Method::GET, 301, "new").await, ["GET https://forge.test/api/new Bearer s3cret"]);
    assert_eq!(followed(Method::GET, 302, "https://storage.test/").await, ["GET https://storage.test/ unsigned"]);
    assert_eq!(followed(Method::GET, 302, "http://forge.test/api/new").await, [""; 0]);
}

#[tokio::test]
async fn a_write_follows_only_a_redirect_at_home_that_cannot_have_applied_it() {
    assert_eq!(followed(Method::POST, 307, "new").await, ["POST https://forge.test/api/new Bearer s3cret"]);
    for (status, location) in [(302, "new"), (303, "new"), (307, "https://storage.test/")] {
        assert_eq!(followed(Method::POST, status, location).await, [""; 0], "{status} to {location}");
    }
}

#[tokio::test]
async fn a_loop_of_redirects_ends_in_an_error() {
    let (connection, script) = connect(|_| answer(302, &[("location", "again")], ""));
    let error = connection.send(&Context::default(), get("again")).await.unwrap_err();
    assert_eq!((error.kind(), script.received().len()), (ErrorKind::InvalidReply, 6));
}

/// Gives a new token after each rejection.
#[derive(Default)]
struct Renewing(AtomicUsize);

#[async_trait]
impl TokenSource for Renewing {
    async fn token(&self) -> Result<Token> {
        Ok(Token::new(self.0.load(Ordering::Relaxed).to_string()))
    }

    async fn reject(&self, _: &Token) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[tokio::test]
async fn a_401_is_sent_once_more_only_with_another_token() {
    let (renewing, renewed) = connect_as(Renewing::default(), |_| answer(401, &[], ""));
    let (fixed, unchanged) = connect(|_| answer(401, &[], ""));
    for connection in [renewing, fixed] {
        let error = connection.fetch(&Context::default(), get("me")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unauthorized);
    }
    let sent = ["GET https://forge.test/api/me Bearer 0", "GET https://forge.test/api/me Bearer 1"];
    assert_eq!(renewed.received(), sent);
    assert_eq!(unchanged.received().len(), 1);
}
