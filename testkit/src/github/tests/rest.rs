use forgegate_core::provider::headers::next_link;
use serde_json::{Value, json};

use super::{Caller, body, demo, pass};
use crate::github::TOKEN;

#[tokio::test]
async fn links_name_the_repository_by_id_and_keep_the_query() {
    let github = demo().start();
    github.state().world.add_repo("octo/big").add_pulls(150);
    let first = Caller(&github, TOKEN).get("/repos/octo/big/pulls?per_page=100").await;
    let next = next_link(&first).unwrap();
    assert_eq!(next.as_str(), "https://api.github.com/repositories/5003/pulls?per_page=100&page=2");
    let second = Caller(&github, TOKEN).get(next.as_str()).await;
    assert_eq!((&body(&first)[0]["number"], &body(&second)[49]["number"]), (&json!(150), &json!(1)));
    assert_eq!(next_link(&second), None);
}

#[tokio::test]
async fn a_merge_checks_the_head_and_happens_once() {
    let github = demo().start();
    let mona = Caller(&github, TOKEN);
    let head = body(&mona.get("/repos/octo/app/pulls/1").await)["head"]["sha"].clone();
    let merge = async |sha: &Value| mona.send("PUT", "/repos/octo/app/pulls/1/merge", json!({"sha": sha})).await.status;
    assert_eq!([merge(&json!("0ld")).await, merge(&head).await, merge(&head).await], [409, 200, 405]);
}

#[tokio::test]
async fn search_takes_qualifiers_outside_quotes_and_hides_private_repositories() {
    let github = demo().start();
    let count = async |token, query: &str| {
        body(&Caller(&github, token).get(&format!("/search/issues?q={query}")).await)["total_count"].clone()
    };
    assert_eq!(count(TOKEN, r#"repo:octo/app is:issue state:open label:"bug""#).await, 2);
    assert_eq!(count(TOKEN, r#"is:issue label:bug -assignee:@me "accented letters""#).await, 1);
    assert_eq!(count(TOKEN, r#""is:issue""#).await, 0);
    assert_eq!([count(TOKEN, "launch").await, count("", "launch").await], [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_log_comes_from_another_host_which_notes_tokens_and_lets_links_expire() {
    let github = demo().start();
    let redirect = Caller(&github, TOKEN).get("/repos/octo/app/actions/jobs/5001000002000001/logs").await;
    let location = redirect.header("location").unwrap();
    assert!(redirect.status == 302 && location.starts_with("https://storage.github.test/"));
    assert!(Caller(&github, "").get(location).await.body.ends_with(b"exit code 1.\n"));
    pass(60).await;
    assert_eq!(Caller(&github, TOKEN).get(location).await.status, 403);
    assert_eq!(github.state().downloads().iter().map(|it| it.had_token).collect::<Vec<_>>(), [false, true]);
}

#[tokio::test]
async fn an_upload_can_be_downloaded_from_the_storage_port() {
    let github = demo().start();
    let (mona, storage) = (Caller(&github, TOKEN), github.serve_storage().await.unwrap());
    let release = body(&mona.get("/repos/octo/app/releases/tags/v1.0.0").await);
    let target = release["upload_url"].as_str().unwrap().replace("{?name,label}", "?name=a.json");
    assert!(target.starts_with("https://uploads.github.com/"));
    let asset = body(&mona.send("POST", &target, json!([1])).await);
    let binary = [("accept", "application/octet-stream")];
    let redirect = mona.send_with("GET", asset["url"].as_str().unwrap(), &Value::Null, &binary).await;
    let location = redirect.header("location").unwrap();
    assert!(location.starts_with(storage.url().as_str()));
    assert_eq!(Caller(&github, "").get(location).await.body, "[1]");
}

#[tokio::test]
async fn an_enterprise_server_has_its_own_paths_and_may_have_no_limits() {
    let github = demo().start_at("https://git.test/api/v3".parse().unwrap());
    github.state().limits.enabled = false;
    let mona = Caller(&github, TOKEN);
    let repo = mona.get("https://git.test/api/v3/repos/octo/app").await;
    assert_eq!(body(&repo)["url"], "https://git.test/api/v3/repos/octo/app");
    assert_eq!(repo.header("x-ratelimit-limit"), None);
    let query = async |url| mona.send("POST", url, json!({"query": "{ viewer { login } }"})).await.status;
    assert_eq!(
        [query("https://git.test/api/graphql").await, query("https://git.test/api/v3/graphql").await],
        [200, 404]
    );
    assert_eq!(mona.get("https://git.test/repos/octo/app").await.status, 404);
    assert_eq!(mona.get("https://git.test/api/v3/rate_limit").await.status, 404);
}
