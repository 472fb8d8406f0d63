//! The real gh, through `forgegate run`.

use std::fs;

use forgegate_testkit::github::{ACCOUNT, GitHub, Resource, State};
use serde_json::Value;

use crate::forge::Forge;
use crate::harness::{BINARY, Outcome, TOKEN, finish};

async fn gh(forge: &Forge, line: &str) -> Outcome {
    let mut command = forge.home.forgegate(&["run", "--actor", "agent", "--", "gh"]);
    finish(command.args(line.split(' ')).env("GH_TOKEN", TOKEN).env("GH_REPO", "octo/app")).await
}

#[tokio::test]
#[ignore = "needs gh"]
async fn gh_prints_the_same_as_without_the_gateway() {
    let forge = Forge::new().await;
    let (twin, socket) = (GitHub::default().start(), forge.home.path("twin.sock"));
    let _server = twin.serve_unix(&socket).await.unwrap();
    let config = forge.home.write("direct/config.yml", format!("http_unix_socket: {}", socket.display()));
    for line in [
        "pr view 2 --json number,title,state,reviewDecision,mergeable",
        "pr view 1",
        "pr checks 1",
        "pr checks 2",
        "pr diff 1",
        "pr view 999",
        "pr list --json number,title",
        "api repos/octo/app/pulls?per_page=2 --paginate --jq .[].number",
        "issue list --json number",
        "issue create --title New --body Text",
        "issue list --json number",
        "issue close 9",
        "issue view 9 --json state",
        "pr merge 1 --squash",
        "pr view 1 --json state",
        "auth status",
    ] {
        let mut direct = forge.home.command("gh");
        direct.args(line.split(' ')).envs([("GH_TOKEN", TOKEN), ("GH_REPO", "octo/app")]);
        let direct = finish(direct.env("GH_CONFIG_DIR", config.parent().unwrap())).await;
        assert_eq!(gh(&forge, line).await, direct, "gh {line}");
        assert!(direct.code == Some(0) || ["pr checks 2", "pr view 999"].contains(&line), "gh {line}: {direct:?}");
    }
}

#[tokio::test]
#[ignore = "needs gh"]
async fn logs_and_release_assets_stream_through() {
    let forge = Forge::new().await;
    let run = gh(&forge, "run list --branch search-paging --json databaseId --jq .[0].databaseId").await.success();
    assert!(gh(&forge, &format!("run view {} --log", run.trim())).await.success().contains("test"));

    let content: Vec<u8> = (0..6_000_000u32).map(|index| (index % 251) as u8).collect();
    forge.home.write("big.bin", &content);
    gh(&forge, "release upload v1.0.0 big.bin").await.success();
    gh(&forge, "release download v1.0.0 --dir got").await.success();
    assert!(fs::read(forge.home.path("got/big.bin")).unwrap() == content);
    assert_eq!(fs::read_to_string(forge.home.path("got/app.txt")).unwrap(), "app 1.0.0\n");
    let downloads = forge.github.state().downloads();
    assert!(downloads.len() >= 3 && downloads.iter().all(|download| !download.had_token), "{downloads:?}");
}

#[tokio::test]
#[ignore = "needs gh"]
async fn writes_and_their_lookups_go_through_on_the_write_reserve() {
    let forge = Forge::new().await;
    forge.github.state().set_remaining(ACCOUNT, Resource::Graphql, 40);
    gh(&forge, "pr list").await.success();
    gh(&forge, "pr view 2 --json title,statusCheckRollup").await.assert_failed(1, "rate limit");
    for line in ["issue comment 9 --body Hi", "pr comment 2 --body Hi", "issue close 10", "pr merge 1 --squash"] {
        gh(&forge, line).await.success();
    }
    gh(&forge, "issue create --title New --body Text").await.success();
    assert_eq!(forge.github.state().world.item("octo/app", 1).unwrap().state, State::Merged);
    assert_eq!(forge.github.totals().refusals, 0);
}

#[tokio::test]
#[ignore = "needs gh"]
async fn gh_keeps_the_users_login_and_aliases_and_is_its_own_actor() {
    let Forge { home, github, .. } = &Forge::new().await;
    let login = format!("github.com:\n    user: mona\n    oauth_token: {TOKEN}\n");
    let files = [("config.yml", "editor:\naliases:\n    me: api user --jq .login\n"), ("hosts.yml", login.as_str())];
    let paths = files.map(|(name, content)| home.write(&format!(".config/gh/{name}"), content));
    assert_eq!(home.run(&["run", BINARY, "run", "--actor", "inner", "gh", "me"]).await.success(), "mona\n");
    assert_eq!(github.received()[0].token(), Some(TOKEN));
    assert_eq!(paths.map(|path| fs::read_to_string(path).unwrap()), files.map(|(_, content)| content));
    let status: Value = serde_json::from_str(&home.run(&["status", "--json"]).await.success()).unwrap();
    assert_eq!(status["actors"][0]["actor"], "inner");
}
