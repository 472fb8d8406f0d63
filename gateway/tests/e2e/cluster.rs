//! Gateways that share a real PostgreSQL.

use std::time::Duration;

use forgegate_testkit::github::{ACCOUNT, GitHub, webhook_headers};
use forgegate_testkit::postgres::PostgresServer;
use forgegate_testkit::{Server, Simulator};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Gateway, Home, TOKEN, eventually, finish, json_of};
use crate::queue::{drained, opted_in};
use crate::scripted::config;

const PULL: &str = "/github/repos/octo/app/pulls/1";

struct Fleet {
    github: Simulator<GitHub>,
    server: Server,
    url: String,
}

impl Fleet {
    async fn on(database: &PostgresServer) -> Self {
        let github = GitHub::default().start();
        Self { server: github.serve().await.unwrap(), github, url: database.create_database().unwrap() }
    }

    fn config(&self, extra: Value) -> Value {
        let mut config = config(&self.server, extra);
        config["database_url_env"] = json!("DATABASE");
        config["upstreams"]["github"]["webhook_secret_env"] = json!("HOOK");
        config
    }

    async fn serve(&self, home: &Home) -> Gateway {
        home.serve_as(home.forgegate(&["serve"]).env("DATABASE", &self.url).env("HOOK", "secret")).await
    }

    async fn member(&self, extra: Value) -> (Gateway, Home) {
        let home = Home::new(self.config(extra));
        (self.serve(&home).await, home)
    }

    fn new_issues(&self) -> Vec<String> {
        let github = self.github.state();
        github.world.repo("octo/app").unwrap().items().iter().skip(14).map(|item| item.title.clone()).collect()
    }
}

async fn title(gateway: &Gateway) -> Value {
    let read = gateway.get(PULL).header("cache-control", "max-age=60").header("forgegate-actor", "reader");
    json_of(read.send().await.unwrap().error_for_status().unwrap()).await["title"].take()
}

async fn create(gateway: &Gateway, title: &str) -> u16 {
    let request = opted_in(gateway, "/github/repos/octo/app/issues", title, &json!({ "title": title }));
    request.send().await.unwrap().status().as_u16()
}

async fn is_connected(gateway: &Gateway) -> bool {
    gateway.api("/api/status").await["cluster"]["isConnected"] == true
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn gateways_share_answers_and_writes_and_each_reports_on_all() {
    let database = PostgresServer::shared().unwrap();
    let fleet = Fleet::on(database).await;
    let (a, b) = tokio::join!(fleet.member(json!({})), fleet.member(json!({})));
    let loner = fleet.member(json!({ "share_answers": false })).await;
    // An answer from before a gateway began to listen is not trusted.
    tokio::time::sleep(Duration::from_millis(300)).await;
    let first = title(&a.0).await;
    let shared = async || database.query(&fleet.url, "SELECT count(*) FROM forgegate.answers").unwrap() == "1";
    eventually("the answer is shared", shared).await;
    assert_eq!((title(&b.0).await, fleet.github.received().len()), (first.clone(), 1));
    assert_eq!((title(&loner.0).await, fleet.github.received().len()), (first, 2));

    eventually("all three are summed", async || b.0.api("/api/status").await["actors"][0]["requests"] == 3).await;
    assert!(b.1.run(&["status"]).await.success().contains("Gateways in the cluster: 3"));

    a.0.request(Method::PATCH, PULL).bearer_auth(TOKEN).body(r#"{"title":"Renamed"}"#).send().await.unwrap();
    eventually("the others see the write", async || {
        title(&b.0).await == "Renamed" && title(&loner.0).await == "Renamed"
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_delivery_to_two_gateways_gives_one_event_and_one_job() {
    let fleet = Fleet::on(PostgresServer::shared().unwrap()).await;
    let extra = json!({
        "webhook_listen": "127.0.0.1:0",
        "projects": { "app": { "repo": "octo/app", "scm": { "plugin": "github" } } },
        "triggers": { "fix": { "event": "default_branch_ci_failed", "project": "app", "command": ["true"] } },
        "events": { "poll_interval": "1h" },
    });
    let (a, b) = tokio::join!(fleet.member(extra.clone()), fleet.member(extra));
    let sha = fleet.github.state().world.repo("octo/app").unwrap().head.sha.clone();
    let repository = json!({ "full_name": "octo/app", "default_branch": "main" });
    let body = json!({ "sha": sha, "state": "failure", "context": "test", "repository": repository }).to_string();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let deliver = async |home: &Home| {
        let url = format!("http://{}/webhooks/github", home.instance().unwrap()["webhookAddress"].as_str().unwrap());
        let request = client.post(url).headers(webhook_headers("status", "one", "secret", body.as_bytes()));
        request.body(body.clone()).send().await.unwrap().error_for_status().unwrap();
    };
    tokio::join!(deliver(&a.1), deliver(&b.1));
    eventually("the job has run", async || b.0.api("/api/jobs").await["jobs"][0]["state"] == "succeeded").await;
    assert_eq!(a.0.api("/api/jobs").await["jobs"].as_array().unwrap().len(), 1);
    assert_eq!(a.0.api("/api/events?after=0").await["events"].as_array().unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_killed_gateway_and_a_crashed_database_lose_and_duplicate_no_write() {
    let database = PostgresServer::start().unwrap();
    let fleet = Fleet::on(&database).await;
    let (a, b) = tokio::join!(fleet.member(json!({})), fleet.member(json!({})));
    fleet.github.state().exhaust(ACCOUNT, Duration::from_secs(15));
    let titles = ["1", "2", "3", "4", "5", "6"];
    for (title, gateway) in titles.iter().zip([&a.0, &b.0].into_iter().cycle()) {
        assert_eq!(create(gateway, title).await, 202);
    }
    a.0.crash().await;
    database.crash().unwrap();
    assert_eq!(create(&b.0, "refused").await, 503);
    assert!(b.1.run(&["status"]).await.success().contains("The database is away"));

    database.resume().unwrap();
    eventually("it is back", async || is_connected(&b.0).await).await;
    assert_eq!(create(&b.0, "1").await / 100, 2);
    drained(&b.0).await;
    assert_eq!(fleet.new_issues(), titles);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_gateway_that_starts_without_its_database_serves_reads_and_joins_later() {
    let database = PostgresServer::start().unwrap();
    let mut fleet = Fleet::on(&database).await;
    fleet.url = fleet.url.replace('@', ":hunter2@");
    database.crash().unwrap();
    let (gateway, home) = fleet.member(json!({})).await;
    assert!(title(&gateway).await.is_string() && !is_connected(&gateway).await);
    assert_eq!(create(&gateway, "refused").await, 503);
    let said = home.run(&["status"]).await.success() + &std::fs::read_to_string(home.path("serve.log")).unwrap();
    assert!(said.contains("cannot use the database") && !said.contains("hunter2"), "{said}");

    database.resume().unwrap();
    eventually("it has joined", async || is_connected(&gateway).await).await;
    assert_eq!(create(&gateway, "taken").await, 201);
    assert_eq!(fleet.new_issues(), ["taken"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn writes_that_were_queued_in_sqlite_are_sent_once_after_an_import() {
    let fleet = Fleet::on(PostgresServer::shared().unwrap()).await;
    let home = Home::new(config(&fleet.server, json!({})));
    let alone = home.serve().await;
    fleet.github.state().exhaust(ACCOUNT, Duration::from_secs(3600));
    assert_eq!([create(&alone, "1").await, create(&alone, "2").await], [202; 2]);
    home.run(&["import"]).await.assert_failed(1, "database_url");

    home.write_config(".config/forgegate/config.yaml", fleet.config(json!({})));
    let import = async || finish(home.forgegate(&["import"]).env("DATABASE", &fleet.url)).await;
    import().await.assert_failed(1, "forgegate stop");
    alone.crash().await;
    assert!(import().await.success().contains(": 2."));
    assert!(import().await.success().contains(": 0."));

    fleet.github.state().restore(ACCOUNT);
    drained(&fleet.serve(&home).await).await;
    assert_eq!(fleet.new_issues(), ["1", "2"]);
}
