use std::time::Duration;

use forgegate::transport::{Body, Bytes, Method, Request, Response, Transport};
use forgegate::{Context, ErrorKind, HttpTransport, Result};
use forgegate_testkit::{Answer, Server, Simulator};
use futures_util::{StreamExt, stream};
use tokio::sync::oneshot;

use crate::support::{Counter, has_environment, simulator};

async fn served() -> (Simulator<Counter>, Server) {
    let simulator = simulator(100);
    let server = simulator.serve().await.unwrap();
    (simulator, server)
}

fn request(method: Method, server: &Server) -> Request {
    Request::new(method, server.url().join("/path?token=s3cret").unwrap())
}

async fn send(request: Request) -> Result<Response> {
    HttpTransport::new().send(&Context::default(), request).await
}

fn drip(count: usize, pause: Duration) -> Body {
    Body::stream(stream::iter(0..count).then(move |_| async move {
        tokio::time::sleep(pause).await;
        Ok(Bytes::from("x"))
    }))
}

#[tokio::test]
async fn a_redirect_comes_back_unfollowed() {
    let (simulator, server) = served().await;
    simulator.replace(1, |call| Some(Answer::empty(302).with_header("location", call.link("/next"))));
    assert_eq!(send(request(Method::GET, &server)).await.unwrap().status, 302);
    assert_eq!(simulator.totals().calls, 1);
}

#[tokio::test]
async fn a_request_has_a_user_agent_and_an_empty_write_has_a_length() {
    let (simulator, server) = served().await;
    let mut own = request(Method::GET, &server);
    own.headers.insert("user-agent", "mine".parse().unwrap());
    send(request(Method::PUT, &server)).await.unwrap();
    send(own).await.unwrap();

    let received = simulator.received();
    assert!(received[0].call.header("user-agent").unwrap().starts_with("forgegate/"));
    assert_eq!(received[0].call.header("content-length"), Some("0"));
    assert_eq!(
        (received[1].call.header("user-agent"), received[1].call.header("content-length")),
        (Some("mine"), None)
    );
}

#[tokio::test]
async fn a_reply_is_read_before_it_has_ended() {
    let (simulator, server) = served().await;
    let (finish, finished) = oneshot::channel::<()>();
    let rest = stream::once(finished).map(|_| Ok(Bytes::from("last")));
    let body = parking_lot::Mutex::new(Some(Body::stream(stream::iter([Ok(Bytes::from("first"))]).chain(rest))));
    simulator.replace(1, move |_| Some(Answer::new(200, body.lock().take()?)));

    let mut chunks = send(request(Method::GET, &server)).await.unwrap().body.into_stream();
    assert_eq!(chunks.next().await.unwrap().unwrap(), "first");
    drop(finish);
    assert_eq!(chunks.next().await.unwrap().unwrap(), "last");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transfer_may_outlast_the_idle_timeout_while_it_moves() {
    let (simulator, server) = served().await;
    let pause = Duration::from_millis(100);
    simulator.replace(1, move |_| Some(Answer::new(200, drip(25, pause))));
    let transport = HttpTransport::new().with_idle_timeout(pause * 20);
    let response = transport.send(&Context::default(), request(Method::POST, &server).with_body(drip(25, pause))).await;
    assert_eq!(response.unwrap().collect(100).await.unwrap().body.len(), 25);
    assert_eq!(simulator.received()[0].call.body.len(), 25);
}

#[tokio::test]
async fn only_a_request_that_never_left_is_unreachable_and_no_error_shows_the_query() {
    let (simulator, mut server) = served().await;
    let impatient = HttpTransport::new().with_idle_timeout(Duration::from_millis(300));
    let fail = async |request| {
        let sent = async { impatient.send(&Context::default(), request).await?.collect(100).await };
        let error = sent.await.unwrap_err();
        assert!(!format!("{error:?}").contains("s3cret"), "{error:?}");
        error.kind()
    };

    simulator.drop_replies(1, |_| true);
    assert_eq!(send(request(Method::POST, &server)).await.unwrap_err().kind(), ErrorKind::Interrupted);
    assert_eq!(simulator.totals().calls, 1);

    let gate = simulator.hold(|call| call.method == Method::POST);
    assert_eq!(fail(request(Method::POST, &server)).await, ErrorKind::Interrupted);
    gate.release();

    simulator
        .replace(1, |call| (call.method == Method::GET).then(|| Answer::new(200, Body::stream(stream::pending()))));
    assert_eq!(fail(request(Method::GET, &server)).await, ErrorKind::Interrupted);

    server.refuse_connections().await.unwrap();
    assert_eq!(fail(request(Method::POST, &server)).await, ErrorKind::Unreachable);
}

#[tokio::test(flavor = "multi_thread")]
async fn plain_http_to_loopback_needs_no_certificates_and_never_meets_a_proxy() {
    let (proxy, proxy_server) = served().await;
    let no_certificates = tempfile::NamedTempFile::new().unwrap();
    let variables =
        [("HTTP_PROXY", proxy_server.url().as_str()), ("SSL_CERT_FILE", no_certificates.path().to_str().unwrap())];
    if has_environment(&variables) {
        let (simulator, server) = served().await;
        assert_eq!(send(request(Method::GET, &server)).await.unwrap().status, 200);
        assert_eq!(simulator.totals().calls, 1);
    }
    assert_eq!(proxy.totals().calls, 0);
}
