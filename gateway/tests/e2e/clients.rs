//! GitHub's SDKs, which take the gateway's URL from `forgegate run`.

use serde_json::Value;

use crate::forge::Forge;

/// Runs a script that lists the pull requests two at a time, renames one and reads it back.
async fn pages_writes_and_reads_back(interpreter: [&str; 2], script: &str) {
    let Forge { home, github, .. } = &Forge::new().await;
    let [program, flag] = interpreter;
    assert_eq!(home.run(&["run", "--actor", "sdk", "--", program, flag, script]).await.success(), "7 Renamed\n");
    assert!(github.received().iter().any(|call| call.query("page").as_deref() == Some("4")));
    // A link that led past the gateway, or lost the actor, would be missing from this count.
    let status: Value = serde_json::from_str(&home.run(&["status", "--json"]).await.success()).unwrap();
    assert_eq!(status["actors"].as_array().unwrap().len(), 1);
    assert_eq!(status["actors"][0]["actor"], "sdk");
    assert_eq!(status["actors"][0]["requests"], github.totals().calls);
}

#[tokio::test]
#[ignore = "needs python3 with PyGithub"]
async fn pygithub() {
    let script = r#"
import os
from github import Auth, Github
github = Github(base_url=os.environ["GITHUB_API_URL"], auth=Auth.Token(os.environ["TEST_TOKEN"]), per_page=2)
repo = github.get_repo("octo/app")
pulls = list(repo.get_pulls())
repo.get_pull(1).edit(title="Renamed")
print(len(pulls), repo.get_pull(1).title)
"#;
    pages_writes_and_reads_back(["python3", "-c"], script).await;
}

#[tokio::test]
#[ignore = "needs node with @octokit/rest"]
async fn octokit() {
    let script = r#"
const { Octokit } = require("@octokit/rest");
const octokit = new Octokit({ baseUrl: process.env.GITHUB_API_URL, auth: process.env.TEST_TOKEN });
const repo = { owner: "octo", repo: "app" };
(async () => {
  const pulls = await octokit.paginate(octokit.pulls.list, { ...repo, per_page: 2 });
  await octokit.pulls.update({ ...repo, pull_number: 1, title: "Renamed" });
  const query = '{ repository(owner: "octo", name: "app") { pullRequest(number: 1) { title } } }';
  console.log(pulls.length, (await octokit.graphql(query)).repository.pullRequest.title);
})();
"#;
    pages_writes_and_reads_back(["node", "-e"], script).await;
}
