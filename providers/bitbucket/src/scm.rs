use async_trait::async_trait;
use forgegate_core::provider::Connection;
use forgegate_core::transport::{Method, Reply, Request, Url};
use forgegate_core::{
    Check, Comment, Context, Error, ErrorKind, Fetched, Listing, MergeOptions, MergeOutcome, Mergeability, PullRequest,
    RateLimitInfo, Result, ReviewComment, ReviewDecision, Scm,
};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::classify::is_slug;
use crate::wire;

const PULLS_PER_PAGE: (&str, &str) = ("pagelen", "50");
const ITEMS_PER_PAGE: (&str, &str) = ("pagelen", "100");

pub(crate) struct BitbucketScm {
    pub(crate) connection: Connection,
    workspace: String,
    slug: String,
}

impl BitbucketScm {
    pub(crate) fn new(connection: Connection, repo: &str) -> Result<Self> {
        let names = repo.split_once('/').filter(|(workspace, slug)| is_slug(workspace) && is_slug(slug));
        let (workspace, slug) = names.ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("{repo:?} is not a Bitbucket repository; write it as workspace/slug"))
        })?;
        Ok(Self { connection, workspace: workspace.to_owned(), slug: slug.to_owned() })
    }

    /// The URL of `path` under the repository's pull requests.
    pub(crate) fn url(&self, path: &[&str]) -> Result<Url> {
        self.connection.url(["2.0", "repositories", &self.workspace, &self.slug, "pullrequests"].iter().chain(path))
    }

    /// Four methods read this one URL, so that together they cost one call.
    pub(crate) async fn pull(&self, context: &Context, number: u64) -> Result<Fetched<wire::Pull>> {
        self.connection.json(context, Request::get(self.url(&[&number.to_string()])?)).await
    }

    async fn list<T: DeserializeOwned>(
        &self,
        context: &Context,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Fetched<Listing<T>>> {
        let mut first = self.url(path)?;
        first.query_pairs_mut().extend_pairs(query);
        let read = |reply: &Reply| {
            let page: wire::Page<T> = reply.json()?;
            Ok((page.values, page.next.map(|next| with_query_of(&first, &next)).transpose()?))
        };
        self.connection.pages(context, first.clone(), read).await
    }
}

/// `next` has been seen to name another host, which must not get the token. Its query alone says which page it is.
fn with_query_of(list: &Url, next: &str) -> Result<Url> {
    let next =
        list.join(next).map_err(|_| Error::new(ErrorKind::InvalidReply, "the link to the next page is no URL"))?;
    let mut url = list.clone();
    url.set_query(next.query());
    Ok(url)
}

#[async_trait]
impl Scm for BitbucketScm {
    async fn open_pulls(&self, context: &Context) -> Result<Fetched<Listing<PullRequest>>> {
        let pulls = self.list(context, &[], &[("state", "OPEN"), PULLS_PER_PAGE]).await?;
        Ok(pulls.map(|pulls| pulls.map(wire::Pull::into_model)))
    }

    async fn pull_for_branch(&self, context: &Context, branch: &str) -> Result<Fetched<Option<PullRequest>>> {
        let escaped = branch.replace('\\', "\\\\").replace('"', "\\\"");
        let filter = format!("state = \"OPEN\" AND source.branch.name = \"{escaped}\"");
        let pulls = self.list(context, &[], &[("q", &filter), PULLS_PER_PAGE]).await?;
        let is_wanted = |pull: &PullRequest| !pull.is_from_fork && pull.head_branch == branch;
        Ok(pulls.map(|pulls| pulls.items.into_iter().map(wire::Pull::into_model).find(is_wanted)))
    }

    async fn summary(&self, context: &Context, number: u64) -> Result<Fetched<PullRequest>> {
        Ok(self.pull(context, number).await?.map(wire::Pull::into_model))
    }

    async fn checks(&self, context: &Context, number: u64) -> Result<Fetched<Listing<Check>>> {
        let pull = self.pull(context, number).await?;
        let statuses =
            self.list::<wire::Status>(context, &[&number.to_string(), "statuses"], &[ITEMS_PER_PAGE]).await?;
        // The list also covers the pull request's earlier commits.
        Ok(pull.zip(statuses).map(|(pull, statuses)| {
            statuses.filter_map(|it| it.commit().is_none_or(|hash| pull.has_head(hash)).then(|| it.into_model()))
        }))
    }

    async fn review_decision(&self, context: &Context, number: u64) -> Result<Fetched<ReviewDecision>> {
        Ok(self.pull(context, number).await?.map(|pull| pull.review_decision()))
    }

    async fn mergeability(&self, context: &Context, number: u64) -> Result<Fetched<Mergeability>> {
        Ok(self.pull(context, number).await?.map(|pull| pull.mergeability()))
    }

    async fn pending_comments(&self, context: &Context, number: u64) -> Result<Fetched<Listing<ReviewComment>>> {
        let comments = self.list(context, &[&number.to_string(), "comments"], &[ITEMS_PER_PAGE]).await?;
        Ok(comments.map(|comments| comments.filter_map(wire::Comment::into_unresolved)))
    }

    async fn comment(&self, context: &Context, number: u64, body: &str) -> Result<Comment> {
        let url = self.url(&[&number.to_string(), "comments"])?;
        let request = Request::json(Method::POST, url, &json!({"content": {"raw": body}}));
        Ok(self.connection.json::<wire::Comment>(context, request).await?.value.into_model())
    }

    async fn merge(&self, context: &Context, number: u64, options: &MergeOptions) -> Result<MergeOutcome> {
        self.merge_pull(context, number, options).await
    }

    async fn rate_limit_status(&self, _: &Context) -> Result<Vec<RateLimitInfo>> {
        self.connection.known_quota().await
    }
}
