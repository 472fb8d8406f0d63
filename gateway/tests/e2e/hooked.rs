//! A gateway that takes the webhooks of a simulated GitHub.

use forgegate_testkit::github::{Repo, webhook_headers};
use serde_json::{Value, json};

use crate::forge::Forge;
use crate::harness::{Gateway, TOKEN};

pub(crate) const SECRET: &str = "the-hook-secret";
const CONFIG: &str = ".config/forgegate/config.yaml";

pub(crate) struct Hooked {
    pub(crate) gateway: Gateway,
    pub(crate) forge: Forge,
    client: reqwest::Client,
}

impl Hooked {
    /// The keys of `extra` are added to the config.
    pub(crate) async fn new(extra: Value) -> Self {
        let forge = Forge::new().await;
        let mut config: Value = serde_json::from_slice(&std::fs::read(forge.home.path(CONFIG)).unwrap()).unwrap();
        config["webhook_listen"] = json!("127.0.0.1:0");
        config["upstreams"]["github"]["webhook_secret_env"] = json!("HOOK");
        config.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        forge.home.write_config(CONFIG, config);
        Self::start(forge).await
    }

    async fn start(forge: Forge) -> Self {
        let mut serve = forge.home.forgegate(&["serve"]);
        serve.envs([("HOOK", SECRET), ("GH_TOKEN", TOKEN), ("LISTED", "listed-value"), ("UNLISTED", "other")]);
        serve.env("GH_NO_UPDATE_NOTIFIER", "1").env("GH_TELEMETRY", "false");
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { gateway: forge.home.serve_as(&mut serve).await, forge, client }
    }

    pub(crate) async fn restart_after_crash(self) -> Self {
        self.gateway.crash().await;
        Self::start(self.forge).await
    }

    pub(crate) async fn restart(self) -> Self {
        self.forge.home.run(&["stop"]).await.success();
        assert_eq!(self.gateway.ended().await, Some(0));
        Self::start(self.forge).await
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Repo) -> T) -> T {
        change(self.forge.github.state().world.repo_mut("octo/app").unwrap())
    }

    pub(crate) fn address(&self) -> String {
        self.forge.home.instance().unwrap()["webhookAddress"].as_str().unwrap().to_owned()
    }

    /// A request to the webhook listener.
    pub(crate) fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.address()))
    }

    /// The status of the answer to `body`, signed with `secret`.
    pub(crate) async fn post(&self, event: &str, id: &str, secret: &str, body: Vec<u8>) -> u16 {
        let request = self.request(reqwest::Method::POST, "/webhooks/github");
        request.headers(webhook_headers(event, id, secret, &body)).body(body).send().await.unwrap().status().as_u16()
    }

    /// Delivers `payload` as of `octo/app`. The same payload has the same id.
    pub(crate) async fn deliver(&self, event: &str, mut payload: Value) {
        let id = format!("{:x}", std::hash::BuildHasher::hash_one(&SameHasher::new(), payload.to_string()));
        payload["repository"] = json!({ "full_name": "octo/app", "default_branch": "main" });
        assert_eq!(self.post(event, &id, SECRET, payload.to_string().into()).await, 200);
    }

    /// Tells that `author` made the comment `id` on the pull request `number`.
    pub(crate) async fn comment(&self, number: u64, id: u64, author: Value, body: &str) {
        let issue = json!({ "number": number, "pull_request": {} });
        let comment = json!({ "id": id, "body": body, "user": author, "author_association": "MEMBER" });
        self.deliver("issue_comment", json!({ "action": "created", "issue": issue, "comment": comment })).await;
    }

    /// Tells that a check ended as `state` on the head of the pull request `number`, or else of the default branch.
    pub(crate) async fn status(&self, number: Option<u64>, state: &str) {
        let sha = self.change(|repo| match number {
            Some(number) => repo.item(number).unwrap().pull.as_ref().unwrap().head.sha.clone(),
            None => repo.head.sha.clone(),
        });
        self.deliver("status", json!({ "sha": sha, "state": state, "context": "test" })).await;
    }

    /// The first answer of the route `path` that `is_wanted`.
    pub(crate) async fn api_once(&self, path: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        self.gateway.api_once(path, is_wanted).await
    }
}

type SameHasher = std::hash::BuildHasherDefault<std::hash::DefaultHasher>;
