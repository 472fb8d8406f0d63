use std::time::Duration;

use forgegate_core::provider::Token;
use forgegate_core::transport::{Body, Bytes, Method, Request};
use forgegate_core::{Context, Error, ErrorKind};
use futures_util::stream;
use serde_json::json;

use crate::script::{answer, connect, connect_as, get, url};

const MIB: usize = 1 << 20;

async fn failure(status: u16, body: String) -> Error {
    let (connection, _) = connect(move |_| answer(status, &[("request-id", "r-1")], body.clone()));
    connection.fetch(&Context::default(), get("item")).await.unwrap_err()
}

#[tokio::test]
async fn a_status_gives_its_kind_with_the_request_id() {
    let kinds: [(ErrorKind, &[u16]); 8] = [
        (ErrorKind::Unauthorized, &[401]),
        (ErrorKind::Forbidden, &[403, 451]),
        (ErrorKind::NotFound, &[404, 410]),
        (ErrorKind::Conflict, &[405, 406, 409, 412, 423]),
        (ErrorKind::TooLarge, &[413]),
        (ErrorKind::InvalidInput, &[400, 422]),
        (ErrorKind::Unavailable, &[500, 503, 999]),
        (ErrorKind::InvalidReply, &[302, 304]),
    ];
    for (kind, statuses) in kinds {
        for &status in statuses {
            let error = failure(status, "<html>".into()).await;
            assert_eq!((error.kind(), error.status(), error.request_id()), (kind, Some(status), Some("r-1")));
        }
    }
}

#[tokio::test]
async fn the_providers_words_are_kept_short_and_on_one_line() {
    let error = failure(422, json!({"message": "No\n\u{1b}[2Jtitle"}).to_string()).await;
    assert_eq!(error.to_string(), "forge.test answered 422 Unprocessable Entity: No  [2Jtitle (request id r-1)");
    let error = failure(422, json!({"message": "é".repeat(9000)}).to_string()).await;
    assert_eq!(error.to_string().matches('é').count(), 500);
}

#[tokio::test]
async fn a_limit_is_an_error_over_a_plain_transport_whatever_its_status() {
    for status in [429, 403, 200] {
        let (connection, _) =
            connect(move |_| answer(status, &[("retry-after", "7"), ("request-id", "r-1")], "LIMITED"));
        let error = connection.send(&Context::default(), Request::new(Method::POST, url("graphql"))).await.unwrap_err();
        assert_eq!(error.rate_limit().unwrap().retry_after, Duration::from_secs(7));
        assert_eq!((error.kind(), error.request_id()), (ErrorKind::RateLimited, Some("r-1")));
    }
}

#[tokio::test]
async fn a_write_whose_reply_is_too_large_may_have_landed() {
    let endless = || Body::stream(stream::repeat(Ok(Bytes::from(vec![b' '; MIB]))));
    for method in [Method::POST, Method::PUT] {
        let (connection, _) = connect(move |_| answer(201, &[], endless()));
        let error = connection.send(&Context::default(), Request::new(method, url("issues"))).await.unwrap_err();
        assert!(error.may_have_landed(), "{error:?}");
    }
}

#[tokio::test]
async fn a_long_log_keeps_its_end_and_says_so() {
    for (length, is_truncated) in [(MIB - 3, false), (MIB - 2, true)] {
        let chunks = move || stream::iter([vec![b'.'; length], b"end".to_vec()].map(|chunk| Ok(Bytes::from(chunk))));
        let (connection, _) = connect(move |_| answer(200, &[], Body::stream(chunks())));
        let log = connection.log(&Context::default(), get("log")).await.unwrap().value;
        assert_eq!((log.text.len(), log.text.ends_with("end"), log.is_truncated), (MIB, true, is_truncated));
    }
}

#[tokio::test]
async fn an_error_page_is_not_a_log() {
    let (connection, _) = connect(|_| answer(410, &[], "Expired"));
    assert_eq!(connection.log(&Context::default(), get("log")).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_name_stays_one_segment_or_is_refused() {
    let (connection, _) = connect(|_| answer(200, &[], ""));
    let url = connection.url(["branches", "a/b?c#d", "%2e%2e"]).unwrap();
    assert_eq!(url.as_str(), "https://forge.test/api/branches/a%2Fb%3Fc%23d/%252e%252e");
    for name in ["", ".", "..", ".\t.", "a\n"] {
        assert_eq!(connection.url(["branches", name]).unwrap_err().kind(), ErrorKind::InvalidInput, "{name:?}");
    }
}

#[tokio::test]
async fn a_token_that_the_provider_quotes_is_in_no_error() {
    let (connection, _) = connect_as(Token::new("a-long-s3cret"), |request| {
        let quoted = request.headers["authorization"].to_str().unwrap();
        answer(403, &[], json!({ "message": format!("{quoted} may not") }).to_string())
    });
    let error = connection.fetch(&Context::default(), get("item")).await.unwrap_err();
    assert!(error.to_string().ends_with(": Bearer [token] may not"), "{error}");
}
