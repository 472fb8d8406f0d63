//! `forgegate run`, with the shell as its program.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;

use futures_util::future::join_all;
use rustix::process::{Pid, Signal, getsid};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::harness::{BINARY, Home, TOKEN, finish, signal};
use crate::scripted::{Stage, config, echo, idle_home};

#[tokio::test]
async fn many_at_once_share_one_detached_gateway_each_as_its_own_actor() {
    let (home, _server) = idle_home(json!({})).await;
    let outcomes =
        join_all((0..12).map(|_| home.run(&["run", "--", "sh", "-c", "echo $FORGEGATE_URL $AI_AGENT"]))).await;
    assert!(outcomes.iter().all(|outcome| outcome.stderr.is_empty()), "{outcomes:#?}");
    let lines = outcomes.iter().map(|outcome| outcome.stdout.split_once(' ').unwrap());
    let (origins, actors): (BTreeSet<_>, BTreeSet<_>) = lines.unzip();
    assert_eq!((origins.len(), actors.len()), (1, 12));
    let pid = Pid::from_raw(home.instance().unwrap()["pid"].as_i64().unwrap().try_into().unwrap());
    assert_eq!(getsid(pid).ok(), pid);
    assert_eq!(fs::read_to_string(home.state("gateway.log")).unwrap().matches("serving").count(), 1);
}

#[tokio::test]
async fn exit_codes_and_signals_pass_through() {
    let stage = Stage::new().await;
    assert_eq!(stage.home.run(&["run", "sh", "-c", "exit 7"]).await.code, Some(7));
    stage.home.run(&["run", "--", "no-such-program"]).await.assert_failed(127, "cannot run no-such-program");
    stage.home.run(&["run", "--", "/"]).await.assert_failed(126, "cannot run /");
    stage.home.run(&["run", "--actor", "a b", "--", "true"]).await.assert_failed(2, "letters, digits");

    let mut child = stage.home.forgegate(&["run", "--", "sh", "-c", "echo; exec sleep 100"]).spawn().unwrap();
    child.stdout.take().unwrap().read_u8().await.unwrap();
    signal(child.id().unwrap(), Signal::TERM);
    assert_eq!(child.wait().await.unwrap().signal(), Some(Signal::TERM.as_raw()));
}

#[tokio::test]
async fn a_gateway_that_cannot_start_says_why_and_the_program_is_not_run() {
    let (home, _server) = idle_home(json!({})).await;
    let outcome = finish(home.forgegate(&["run", "--", "echo", "ran"]).env_remove("TEST_TOKEN")).await;
    outcome.assert_failed(125, "TEST_TOKEN");
    assert_eq!(outcome.stdout, "");
}

#[tokio::test]
async fn it_says_when_the_gateway_runs_on_another_config() {
    let stage = Stage::new().await;
    let other = stage.home.write_config("other.yaml", config(&stage.server, json!({ "batching": false })));
    let outcome = stage.home.run(&["run", "--config", other.to_str().unwrap(), "--", "true"]).await;
    assert!(outcome.stderr.contains("uses another config") && outcome.stderr.contains("config.yaml"), "{outcome:?}");
    outcome.success();
}

#[tokio::test]
async fn url_clients_get_their_actor_in_the_url_unless_they_point_elsewhere() {
    let stage = Stage::new().await;
    let args = ["run", "--actor", "outer", BINARY, "run", "--actor", "inner", "printenv", "GITHUB_API_URL"];
    assert_eq!(stage.home.run(&args).await.success(), format!("{}/github~inner\n", stage.gateway.origin));
    let elsewhere = finish(stage.home.forgegate(&args).env("GITHUB_API_URL", "https://corp.test/api/v3")).await;
    assert_eq!(elsewhere.success(), "https://corp.test/api/v3\n");
}

#[tokio::test]
async fn gh_gets_the_users_settings_and_login_with_no_token_copied() {
    let stage = Stage::new().await;
    let (home, settings) = (&stage.home, "# Mine\naliases:\n  co: pr checkout\n");
    let own = home.write(".config/gh/config.yml", settings);
    let hosts = home.write(".config/gh/hosts.yml", format!("github.com:\n  oauth_token: {TOKEN}\n"));
    let dir = home.run(&["run", "printenv", "GH_CONFIG_DIR"]).await.success();
    assert_eq!(home.run(&["run", BINARY, "run", "printenv", "GH_CONFIG_DIR"]).await.success(), dir);

    let dir = std::path::Path::new(dir.trim_end());
    let wired: Value = serde_json::from_slice(&fs::read(dir.join("config.yml")).unwrap()).unwrap();
    let expected =
        json!({ "aliases": { "co": "pr checkout" }, "http_unix_socket": stage.gateway.socket, "version": "1" });
    assert_eq!(wired, expected);
    assert_eq!(fs::read_link(dir.join("hosts.yml")).unwrap(), hosts);
    assert_eq!(fs::read_to_string(own).unwrap(), settings);
}

#[tokio::test]
async fn glab_is_wired_only_to_the_one_host_that_it_is_set_up_for() {
    let (_, server) = echo("https://gitlab.com").await;
    let upstream = |host| json!({ "plugin": "gitlab", "base_url": server.url().as_str(), "hosts": [host] });
    let home = Home::new(json!({ "upstreams": { "gitlab": upstream("gitlab.com"), "corp": upstream("corp.test") } }));
    for (settings, host, expected) in [
        ("", "", "gitlab~a"),
        ("hosts:\n  gitlab.com:\n    token:\n", "https://Corp.test/", "corp~a"),
        ("hosts:\n  gitlab.com:\n    token:\n  corp.test:\n    token: t\n", "", "corp~a"),
        ("hosts:\n  gitlab.com:\n    token: !!null t\n  corp.test:\n    token: t\n", "", ""),
        ("host: other.test\n", "", ""),
        ("", "other.test", ""),
        ("hosts: [", "", ""),
    ] {
        home.write(".config/glab-cli/config.yml", settings);
        let mut run = home.forgegate(&["run", "--actor", "a", "sh", "-c", "echo ${GITLAB_API_HOST#*/}"]);
        assert_eq!(finish(run.env("GITLAB_HOST", host)).await.success().trim(), expected, "{settings:?} {host:?}");
    }
}

#[tokio::test]
async fn gh_is_left_alone_when_no_upstream_is_github() {
    let (_, server) = echo("https://gitlab.com").await;
    let home = Home::new(json!({ "upstreams": { "gitlab": { "base_url": server.url().as_str() } } }));
    assert_eq!(home.run(&["run", "sh", "-c", "echo ${GH_CONFIG_DIR-unset}"]).await.success(), "unset\n");
}

#[tokio::test]
async fn the_gateway_keeps_none_of_its_starters_pipes_open() {
    let (home, _server) = idle_home(json!({})).await;
    // `finish` reads standard output to its end, which would never come.
    let outcome = finish(home.command("sh").args(["-c", "\"$0\" run echo ran 7>&1", BINARY])).await;
    assert_eq!(outcome.success(), "ran\n");
}
