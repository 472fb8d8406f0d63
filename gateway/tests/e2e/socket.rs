//! The proxy on the socket, where `Host` picks the destination.

use forgegate_testkit::Answer;
use serde_json::json;

use crate::harness::{Home, TOKEN, status_of};
use crate::scripted::{Stage, config, echo};

#[tokio::test]
async fn a_configured_host_reaches_its_upstream_and_links_keep_that_host() {
    let stage = Stage::new().await;
    for host in ["api.github.com", "API.GitHub.com:443"] {
        let reply = stage.gateway.raw_on_socket(&format!("GET /healthz HTTP/1.1\nHost: {host}")).await;
        assert!(reply.ends_with(r#"{"url":"https://api.github.com/healthz"}"#), "{reply}");
    }
}

#[tokio::test]
async fn an_enterprise_server_keeps_its_own_paths() {
    let (upstream, server) = echo("https://forge.test/api/v3").await;
    let mut config = config(&server, json!({}));
    config["upstreams"]["github"]["hosts"] = json!(["forge.test"]);
    let home = Home::new(config);
    let gateway = home.serve().await;
    let paths = ["/api/v3/user", "/api/graphql", "/api/uploads/repos/o/r/releases/1/assets"];
    let mut replies = Vec::new();
    for path in paths {
        replies.push(gateway.raw_on_socket(&format!("GET {path} HTTP/1.1\nHost: forge.test")).await);
    }
    assert_eq!(upstream.received().iter().map(|call| call.url.path()).collect::<Vec<_>>(), paths);
    assert!(replies[0].ends_with(r#"{"url":"https://forge.test/api/v3/user"}"#), "{replies:?}");
}

#[tokio::test]
async fn another_host_is_reached_only_after_a_redirect_and_gets_none_of_our_headers() {
    let stage = Stage::new().await;
    let (storage, server) = echo("https://storage.test").await;
    let (host, location) = (server.url().authority(), server.url().join("/log?sig=a%2Fb").unwrap());
    let headers = format!("Host: {host}\nAuthorization: token {TOKEN}\nForgegate-Actor: a\nPrefer: wait=1");
    let download = format!("GET /log?sig=a%2Fb HTTP/1.1\n{headers}");
    assert_eq!(status_of(&stage.gateway.raw_on_socket(&download).await), 421);
    let absolute = format!("GET {location} HTTP/1.1\nHost: api.github.com");
    assert_eq!(status_of(&stage.gateway.raw_on_socket(&absolute).await), 421);
    assert_eq!(storage.totals().calls, 0);

    let target = location.clone();
    stage.upstream.replace(1, move |_| Some(Answer::empty(302).with_header("location", &target)));
    let redirect =
        stage.gateway.raw_on_socket("GET /repos/o/r/actions/runs/1/logs HTTP/1.1\nHost: api.github.com").await;
    assert!(status_of(&redirect) == 302 && redirect.contains(location.as_str()), "{redirect}");
    for _ in 0..2 {
        assert_eq!(status_of(&stage.gateway.raw_on_socket(&download).await), 200);
    }
    let received = storage.received();
    assert_eq!(received.iter().map(|call| &call.url).collect::<Vec<_>>(), [&location; 2]);
    assert_eq!(["authorization", "forgegate-actor", "prefer"].map(|name| received[0].header(name)), [None; 3]);
}
