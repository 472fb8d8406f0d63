//! A token, planted in every form for every provider, is found in nothing that the gateway says or keeps.

use std::fs;
use std::path::Path;

use base64::prelude::*;
use forgegate::{Config, Forgegate, Upstream};
use forgegate_testkit::Answer;
use futures_util::future::join_all;
use reqwest::{Method, RequestBuilder};
use serde_json::{Map, Value, json};

use crate::harness::{Gateway, Home, finish};
use crate::scripted::echo;

const SECRET: &str = "ghp_plantedPlanted0123456789";

/// Each provider, with the path of its issues.
const PROVIDERS: [(&str, &str); 6] = [
    ("bitbucket", "/2.0/repositories/o/r/issues"),
    ("gitea", "/api/v1/repos/o/r/issues"),
    ("github", "/repos/o/r/issues"),
    ("gitlab", "/api/v4/projects/1/issues"),
    ("jira", "/rest/api/3/issue"),
    ("linear", "/graphql"),
];

fn basic() -> String {
    BASE64_STANDARD.encode(format!("me:{SECRET}"))
}

/// A read, a write and a write that may be queued, with the token in each place where `upstream` takes one.
fn planted(gateway: &Gateway, upstream: &Upstream, path: &str) -> Vec<RequestBuilder> {
    let places = upstream.dialect().credential_places();
    let values = [SECRET.into(), format!("Bearer {SECRET}"), format!("Basic {}", basic()), format!("id={SECRET}")];
    let mut requests = Vec::new();
    for (method, prefer) in [(Method::GET, "wait=0"), (Method::POST, "wait=0"), (Method::POST, "respond-async")] {
        let to = |path: &str| {
            let request = gateway.request(method.clone(), &format!("/{}{path}", upstream.name()));
            request.header("prefer", prefer).header("cache-control", "no-cache")
        };
        requests.extend(places.query.iter().map(|name| to(&format!("{path}?{name}={SECRET}"))));
        for name in places.headers {
            let forms = if *name == "authorization" { &values[..] } else { &values[3..] };
            requests.extend(forms.iter().map(|value| to(path).header(*name, value)));
        }
        // A queued write keeps its path and its body, as it must.
        if prefer != "respond-async" {
            let query = json!({ "query": format!("{{ node(id: \"{SECRET}\") {{ id }} }}") });
            requests.extend([to(&format!("/applications/{SECRET}/token")), to("/graphql").body(query.to_string())]);
        }
    }
    requests
}

fn files_in(directory: &Path, found: &mut Vec<(String, Vec<u8>)>) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        match path.is_dir() {
            true => files_in(&path, found),
            false => found.extend(fs::read(&path).map(|bytes| (path.display().to_string(), bytes))),
        }
    }
}

#[tokio::test]
async fn a_token_in_any_form_reaches_no_log_metric_error_status_or_file() {
    let (provider, mut server) = echo("https://provider.test").await;
    let upstreams = PROVIDERS.map(|(name, _)| {
        let hosts = [format!("{name}.test")];
        (name.to_owned(), json!({ "base_url": server.url(), "hosts": hosts, "token_command": ["printenv", "OWN"] }))
    });
    let config = json!({ "upstreams": Value::Object(Map::from_iter(upstreams)) });
    let forgegate = Forgegate::from_config(&Config::parse(&config.to_string()).unwrap()).unwrap();
    let home = Home::new(config);
    let gateway = home.serve_as(home.forgegate(&["serve", "--log", "trace"]).env("OWN", SECRET)).await;

    let mut seen = Vec::new();
    let mut send_all = async || {
        let requests = PROVIDERS.map(|(name, path)| planted(&gateway, forgegate.upstream(name).unwrap(), path));
        for reply in join_all(requests.into_iter().flatten().map(RequestBuilder::send)).await {
            let reply = reply.unwrap();
            // What the provider itself answers goes back to the token's owner.
            let (head, is_echo) = (format!("{} {:?}", reply.status(), reply.headers()), reply.status() == 200);
            seen.extend((!is_echo).then_some((head, reply.bytes().await.unwrap().to_vec())));
        }
    };
    send_all().await;
    assert!(provider.received().iter().any(|call| call.token() == Some(SECRET)));
    provider.drop_replies(usize::MAX, |_| true);
    send_all().await;
    server.refuse_connections().await.unwrap();
    send_all().await;
    provider.serve_again(&mut server).await.unwrap();
    provider.clear_faults();
    provider.replace(usize::MAX, |_| Some(Answer::empty(429).with_header("retry-after", 600)));
    send_all().await;
    for status in ["202", "429", "502"] {
        assert!(seen.iter().any(|(head, _)| head.starts_with(status)), "no reply was a {status}");
    }

    for path in ["/metrics", "/api/status", "/api/calls", "/api/queue"] {
        let reply = gateway.request(Method::GET, path).bearer_auth(&gateway.access_token).send().await.unwrap();
        seen.push((path.into(), reply.error_for_status().unwrap().bytes().await.unwrap().into()));
    }
    for line in ["status --all", "log --json", "doctor", "prs https://github.test/o/r"] {
        let mut command = home.forgegate(&line.split(' ').collect::<Vec<_>>());
        seen.push((line.into(), format!("{:?}", finish(command.env("OWN", SECRET)).await).into()));
    }
    assert!(fs::read_to_string(home.path("serve.log")).unwrap().contains("forgegate::call"));
    files_in(&home.path(""), &mut seen);
    let forms = [SECRET.to_ascii_lowercase(), basic().to_ascii_lowercase()];
    for (place, bytes) in seen {
        let text = format!("{place}\n{}", String::from_utf8_lossy(&bytes)).to_ascii_lowercase();
        let line = text.lines().find(|line| forms.iter().any(|form| line.contains(form)));
        assert_eq!(line, None, "in {place}");
    }
}
