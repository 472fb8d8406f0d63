//! Starting, finding and stopping the gateway.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Outcome, TOKEN, signal, status_of, until};
use crate::scripted::{Stage, idle_home};

#[tokio::test]
async fn its_files_are_owner_only_whatever_the_umask_and_hold_no_provider_token() {
    let (home, _server) = idle_home(json!({})).await;
    let mut command = home.command("sh");
    let gateway = home.serve_as(command.args(["-c", "umask 0; exec \"$0\" serve", crate::harness::BINARY])).await;
    gateway.get("/github/user").send().await.unwrap();
    let entries = fs::read_dir(home.state("")).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = entries.chain([home.state("")]).collect();
    assert!(paths.contains(&gateway.socket) && paths.contains(&home.state("access-token")));
    for path in paths {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        assert!(!fs::read_to_string(&path).unwrap_or_default().contains(TOKEN), "{path:?}");
    }
}

#[tokio::test]
async fn the_api_needs_the_access_token_and_health_does_not() {
    let stage = Stage::new().await;
    let (gateway, own) = (&stage.gateway, stage.gateway.access_token.as_str());
    for (method, path, token, expected) in [
        (Method::GET, "/healthz", "", 200),
        (Method::GET, "/api/status", own, 200),
        (Method::GET, "/api/status", "", 401),
        (Method::GET, "/api/status", TOKEN, 401),
        (Method::GET, "/api/status", own.get(..63).unwrap(), 401),
        (Method::POST, "/api/stop", "guess", 401),
        (Method::GET, "/api/stop", own, 405),
        (Method::GET, "/elsewhere/user", own, 404),
    ] {
        let reply = gateway.request(method, path).bearer_auth(token).send().await.unwrap();
        assert_eq!(reply.status(), expected, "{path} with {token:?}");
    }
}

#[tokio::test]
async fn the_access_token_outlives_a_restart_unless_it_is_weak_or_was_readable() {
    let (home, _server) = idle_home(json!({})).await;
    let next_token = async || {
        let gateway = home.serve().await;
        gateway.api("/api/status").await;
        let token = gateway.access_token.clone();
        gateway.crash().await;
        token
    };
    let first = next_token().await;
    assert_eq!(next_token().await, first);
    fs::set_permissions(home.state("access-token"), fs::Permissions::from_mode(0o644)).unwrap();
    assert_ne!(next_token().await, first);
    fs::write(home.state("access-token"), "").unwrap();
    assert_eq!(next_token().await.len(), first.len());
}

#[tokio::test]
async fn a_signal_lets_requests_in_progress_finish() {
    for stop in [Signal::TERM, Signal::INT] {
        let stage = Stage::new().await;
        let gate = stage.upstream.hold(|_| true);
        let write = tokio::spawn(stage.gateway.request(Method::POST, "/github/repos/o/r/issues").body("{}").send());
        gate.reached().await;
        signal(stage.gateway.pid, stop);
        until("it takes no more connections", || (!stage.gateway.socket.exists()).then_some(())).await;
        gate.release();
        assert_eq!(write.await.unwrap().unwrap().status(), 200);
        assert_eq!(stage.gateway.ended().await, Some(0));
        assert_eq!(stage.home.instance(), None);
    }
}

#[tokio::test]
async fn stop_waits_for_the_gateway_and_is_harmless_without_one() {
    let stage = Stage::new().await;
    let gate = stage.upstream.hold(|_| true);
    let read = tokio::spawn(stage.gateway.get("/github/user").send());
    gate.reached().await;
    let mut stop = stage.home.forgegate(&["stop"]).spawn().unwrap();
    until("it is stopping", || stage.home.instance().is_none().then_some(())).await;
    assert!(stop.try_wait().unwrap().is_none());
    gate.release();
    assert!(Outcome::of(stop).await.success().contains(&stage.gateway.pid.to_string()));
    assert_eq!(read.await.unwrap().unwrap().status(), 200);
    assert_eq!(stage.gateway.ended().await, Some(0));
    assert_eq!(stage.home.run(&["stop"]).await.success(), "No gateway is running.\n");
}

#[tokio::test]
async fn a_second_start_says_who_is_in_the_way_and_disturbs_nobody() {
    let stage = Stage::new().await;
    let (gateway, holder) = (&stage.gateway, format!("pid {}", stage.gateway.pid));
    stage.home.run(&["serve"]).await.assert_failed(1, &holder);
    for clash in [json!({ "listen": gateway.address }), json!({ "socket": gateway.socket })] {
        idle_home(clash).await.0.run(&["serve"]).await.assert_failed(1, &holder);
    }
    let (other, _) = idle_home(json!({ "listen": stage.server.url().authority() })).await;
    other.run(&["serve"]).await.assert_failed(1, "held by another program");
    assert_eq!(status_of(&gateway.raw_on_socket("GET /user HTTP/1.1\nHost: api.github.com").await), 200);
    assert_eq!(gateway.api("/healthz").await["pid"], gateway.pid);
}

#[tokio::test]
async fn a_socket_path_that_cannot_be_used_is_a_clear_error() {
    idle_home(json!({ "socket": "s".repeat(120) })).await.0.run(&["serve"]).await.assert_failed(1, "is too long");
    let (home, _) = idle_home(json!({ "socket": "notes.txt" })).await;
    let notes = home.write(".config/forgegate/notes.txt", "keep me");
    home.run(&["serve"]).await.assert_failed(1, "is not a socket");
    assert_eq!(fs::read_to_string(notes).unwrap(), "keep me");
}

#[tokio::test]
async fn after_a_crash_the_ports_new_holder_hears_nothing_and_the_socket_is_replaced() {
    let Stage { gateway, home, server: _server, .. } = Stage::new().await;
    let (address, socket) = (gateway.address.clone(), gateway.socket.clone());
    gateway.crash().await;
    let stranger = TcpListener::bind(address).unwrap();
    stranger.set_nonblocking(true).unwrap();
    assert!(socket.exists() && home.instance().is_some());

    home.run(&["status"]).await.assert_failed(1, "no gateway is running");
    home.run(&["stop"]).await.success();
    assert_eq!(stranger.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let gateway = home.serve().await;
    assert_eq!(status_of(&gateway.raw_on_socket("GET /user HTTP/1.1\nHost: api.github.com").await), 200);
}
