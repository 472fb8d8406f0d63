use async_trait::async_trait;
use forgegate_core::transport::{Method, Request};
use forgegate_core::{
    Comment, Context, Error, ErrorKind, Fetched, Issue, IssueFilter, IssueState, IssueUpdate, NewIssue, Page,
    RateLimitInfo, Result, StateFilter, Tracker,
};
use serde_json::{Map, json};

use crate::project::{Project, without_quick_actions};
use crate::wire;

const ISSUES: &str = "issues";

impl Project {
    async fn user_id(&self, context: &Context, username: &str) -> Result<u64> {
        let username = username.trim_start_matches('@');
        let mut url = self.connection.url(["api", "v4", "users"])?;
        url.query_pairs_mut().append_pair("username", username);
        let users: Vec<wire::User> = self.connection.json(&context.before_write(), Request::get(url)).await?.value;
        let user = users.into_iter().find(|user| user.username.eq_ignore_ascii_case(username));
        user.map(|user| user.id).ok_or_else(|| invalid(format!("GitLab has no user {username:?}")))
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

fn iid(id: &str) -> Result<String> {
    let number = id.trim().trim_start_matches('#').parse::<u64>();
    number.map(|number| number.to_string()).map_err(|_| invalid(format!("{id:?} is not an issue's number")))
}

fn label_list(labels: &[String]) -> Result<String> {
    match labels.iter().find(|label| label.contains(',')) {
        Some(label) => Err(invalid(format!("a GitLab label cannot hold a comma, as {label:?} does"))),
        None => Ok(labels.join(",")),
    }
}

#[async_trait]
impl Tracker for Project {
    async fn issue(&self, context: &Context, id: &str) -> Result<Fetched<Issue>> {
        Ok(self.get::<wire::Issue>(context, &[ISSUES, &iid(id)?]).await?.map(Into::into))
    }

    async fn issues(&self, context: &Context, filter: &IssueFilter) -> Result<Fetched<Page<Issue>>> {
        if let Some(cursor) = filter.cursor.as_ref().filter(|cursor| cursor.parse::<u64>().is_err()) {
            return Err(invalid(format!("{cursor:?} is not the cursor of a GitLab page")));
        }
        let state = match filter.state {
            StateFilter::Open => "opened",
            StateFilter::Closed => "closed",
            StateFilter::All => "all",
        };
        let query = [
            ("state", Some(state.to_owned())),
            ("labels", Some(label_list(&filter.labels)?).filter(|labels| !labels.is_empty())),
            ("assignee_username", filter.assignee.as_ref().map(|name| name.trim_start_matches('@').to_owned())),
            ("search", filter.search.clone()),
            ("per_page", Some(filter.page_size().to_string())),
            ("page", filter.cursor.clone()),
        ];
        let mut url = self.url(&[ISSUES])?;
        url.query_pairs_mut().extend_pairs(query.into_iter().filter_map(|(name, value)| Some((name, value?))));
        let reply = self.connection.fetch(context, Request::get(url)).await?;
        let issues = reply.json::<Vec<wire::Issue>>()?.into_iter().map(Into::into).collect();
        Ok(reply.fetched(Page::new(issues, wire::next_page(&reply).map(|page| page.to_string()))))
    }

    async fn create_issue(&self, context: &Context, issue: &NewIssue) -> Result<Issue> {
        let labels = label_list(&issue.labels)?;
        let assignees = match &issue.assignee {
            Some(username) => vec![self.user_id(context, username).await?],
            None => Vec::new(),
        };
        let description = without_quick_actions(&issue.body);
        let body =
            json!({ "title": issue.title, "description": description, "labels": labels, "assignee_ids": assignees });
        Ok(self.write::<wire::Issue>(context, Method::POST, &[ISSUES], &body).await?.into())
    }

    async fn update_issue(&self, context: &Context, id: &str, update: &IssueUpdate) -> Result<Issue> {
        let (iid, mut changes) = (iid(id)?, Map::new());
        if let Some(state) = update.state {
            let event = match state {
                IssueState::Open => "reopen",
                IssueState::Closed => "close",
                _ => return Err(Error::unsupported("GitLab", "issue states other than open and closed")),
            };
            changes.insert("state_event".to_owned(), event.into());
        }
        for (name, labels) in [("add_labels", &update.add_labels), ("remove_labels", &update.remove_labels)] {
            if !labels.is_empty() {
                changes.insert(name.to_owned(), label_list(labels)?.into());
            }
        }
        if let Some(username) = &update.assignee {
            changes.insert("assignee_ids".to_owned(), json!([self.user_id(context, username).await?]));
        } else if update.unassign {
            changes.insert("assignee_ids".to_owned(), json!([0]));
        }
        // GitLab refuses an update that changes nothing.
        if changes.is_empty() {
            return Ok(self.issue(&context.before_write(), id).await?.value);
        }
        Ok(self.write::<wire::Issue>(context, Method::PUT, &[ISSUES, &iid], &changes.into()).await?.into())
    }

    async fn comment(&self, context: &Context, id: &str, body: &str) -> Result<Comment> {
        self.note(context, ISSUES, &iid(id)?, body).await
    }

    async fn rate_limit_status(&self, _: &Context) -> Result<Vec<RateLimitInfo>> {
        self.connection.known_quota().await
    }
}
