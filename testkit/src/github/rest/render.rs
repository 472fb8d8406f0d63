//! The JSON of users, repositories, labels and issues, with every member that typed clients insist on.

use serde_json::{Value, json};

use super::Rest;
use crate::github::world::{Item, Repo, name_id, timestamp};

/// `object` with the members of `more` added.
pub(super) fn extended(mut object: Value, more: Value) -> Value {
    if let (Value::Object(members), Value::Object(more)) = (&mut object, more) {
        members.extend(more);
    }
    object
}

/// An enum value of GraphQL as REST spells it.
pub(super) fn lower<'a>(name: impl Into<Option<&'a str>>) -> Option<String> {
    name.into().map(str::to_lowercase)
}

impl Rest<'_> {
    pub(super) fn repo_url(&self, repo: &Repo) -> String {
        format!("{}/repos/{}", self.api, repo.full_name)
    }

    pub(super) fn user(&self, login: &str) -> Value {
        let (id, url) = (name_id(login), format!("{}/users/{login}", self.api));
        let lists = ["followers", "following", "gists", "starred", "subscriptions", "organizations", "repos"];
        let lists = lists.into_iter().chain(["events", "received_events"]);
        let urls = lists.map(|list| (format!("{list}_url"), format!("{url}/{list}"))).collect();
        let user = json!({
            "login": login, "id": id, "node_id": format!("U_{login}"), "url": url, "gravatar_id": "",
            "avatar_url": format!("https://avatars.githubusercontent.com/u/{id}"),
            "html_url": format!("https://github.com/{login}"),
            "type": if login.ends_with("[bot]") { "Bot" } else { "User" }, "site_admin": false,
        });
        extended(user, urls)
    }

    pub(super) fn profile(&self, login: &str) -> Value {
        let joined = "2020-01-01T00:00:00Z";
        let profile = json!({
            "name": login, "public_repos": 0, "public_gists": 0, "followers": 0, "following": 0,
            "created_at": joined, "updated_at": joined,
        });
        extended(self.user(login), profile)
    }

    pub(super) fn repo(&self, repo: &Repo) -> Value {
        self.repo_of(repo, repo.owner())
    }

    /// The repository, or `owner`'s fork of it.
    pub(super) fn repo_of(&self, repo: &Repo, owner: &str) -> Value {
        let (is_fork, full_name) = (owner != repo.owner(), format!("{owner}/{}", repo.name()));
        let id = if is_fork { name_id(&full_name).into() } else { repo.id };
        let (url, time) = (format!("{}/repos/{full_name}", self.api), timestamp(repo.created_at));
        json!({
            "id": id, "node_id": format!("R_{id}"), "name": repo.name(), "full_name": full_name,
            "owner": self.user(owner), "private": repo.private_to.is_some(), "fork": is_fork, "archived": false,
            "description": null, "default_branch": repo.default_branch, "has_issues": true,
            "url": url, "html_url": format!("https://github.com/{full_name}"),
            "issues_url": format!("{url}/issues{{/number}}"), "pulls_url": format!("{url}/pulls{{/number}}"),
            "created_at": time, "updated_at": time, "pushed_at": time,
        })
    }

    pub(super) fn label(&self, repo: &Repo, name: &str) -> Value {
        json!({
            "id": name_id(name), "node_id": format!("LA_{name}"), "name": name, "color": "ededed", "default": false,
            "description": null, "url": format!("{}/labels/{}", self.repo_url(repo), name.replace(' ', "%20")),
        })
    }

    pub(super) fn labels(&self, repo: &Repo, item: &Item) -> Value {
        item.labels.iter().map(|name| self.label(repo, name)).collect()
    }

    pub(super) fn issue_url(&self, repo: &Repo, item: &Item) -> String {
        format!("{}/issues/{}", self.repo_url(repo), item.number)
    }

    pub(super) fn pull_url(&self, repo: &Repo, item: &Item) -> String {
        format!("{}/pulls/{}", self.repo_url(repo), item.number)
    }

    /// The members that an issue and a pull request share.
    pub(super) fn item(&self, repo: &Repo, item: &Item) -> Value {
        let assignees: Vec<Value> = item.assignees.iter().map(|login| self.user(login)).collect();
        json!({
            "id": item.id, "node_id": item.node_id(), "number": item.number, "title": item.title,
            "body": (!item.body.is_empty()).then_some(&item.body), "user": self.user(&item.author),
            "state": if item.is_open() { "open" } else { "closed" }, "locked": false, "milestone": null,
            "labels": self.labels(repo, item), "assignee": assignees.first(), "assignees": assignees,
            "author_association": "MEMBER", "html_url": repo.item_url(item),
            "comments_url": format!("{}/comments", self.issue_url(repo, item)),
            "created_at": timestamp(item.created_at), "updated_at": timestamp(item.updated_at),
            "closed_at": item.closed_at().map(timestamp),
        })
    }

    pub(super) fn issue(&self, repo: &Repo, item: &Item) -> Value {
        let (url, page) = (self.issue_url(repo, item), repo.item_url(item));
        let own = json!({
            "url": url, "repository_url": self.repo_url(repo), "labels_url": format!("{url}/labels{{/name}}"),
            "events_url": format!("{url}/events"), "comments": item.comments.len(),
            "state_reason": lower(item.state_reason()),
        });
        let issue = extended(self.item(repo, item), own);
        let Some(pull) = &item.pull else { return issue };
        let links = json!({
            "url": self.pull_url(repo, item), "html_url": page, "diff_url": format!("{page}.diff"),
            "patch_url": format!("{page}.patch"), "merged_at": item.merged_at().map(timestamp),
        });
        extended(issue, json!({"draft": pull.draft, "pull_request": links}))
    }
}
