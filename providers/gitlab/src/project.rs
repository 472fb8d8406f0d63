//! One project's part of the REST API.

use forgegate_core::provider::Connection;
use forgegate_core::transport::{Method, Request, Url};
use forgegate_core::{Comment, Context, Error, ErrorKind, Fetched, Listing, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::wire::{self, Note};

pub(crate) struct Project {
    pub(crate) connection: Connection,
    /// Its full path or numeric id.
    name: String,
}

impl Project {
    pub(crate) fn new(connection: Connection, name: &str) -> Result<Self> {
        let name = name.trim().trim_matches('/');
        let name = name.strip_suffix(".git").unwrap_or(name);
        let is_segment = |segment: &str| {
            !matches!(segment, "" | "." | "..")
                && segment.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        if name.parse::<u64>().is_err() && !(name.contains('/') && name.split('/').all(is_segment)) {
            let message = format!("{name:?} is not a GitLab project; write its full path, such as group/subgroup/app");
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(Self { connection, name: name.to_owned() })
    }

    /// Another project of the same instance, such as a fork.
    pub(crate) fn other(&self, id: u64) -> Self {
        Self { connection: self.connection.clone(), name: id.to_string() }
    }

    pub(crate) fn url(&self, route: &[&str]) -> Result<Url> {
        self.connection.url(["api", "v4", "projects", &self.name].iter().chain(route))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, context: &Context, route: &[&str]) -> Result<Fetched<T>> {
        self.connection.json(context, Request::get(self.url(route)?)).await
    }

    /// Reads every page of a list.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        context: &Context,
        route: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Fetched<Listing<T>>> {
        let mut first = self.url(route)?;
        first.query_pairs_mut().extend_pairs(query).append_pair("per_page", "100");
        // `Link` names the instance's public URL, which need not be the one that we reach it by.
        let page = |number: u64| {
            let mut url = first.clone();
            url.query_pairs_mut().append_pair("page", &number.to_string());
            url
        };
        self.connection
            .pages(context, first.clone(), |reply| Ok((reply.json()?, wire::next_page(reply).map(page))))
            .await
    }

    pub(crate) async fn write<T: DeserializeOwned>(
        &self,
        context: &Context,
        method: Method,
        route: &[&str],
        body: &Value,
    ) -> Result<T> {
        Ok(self.connection.json(context, Request::json(method, self.url(route)?, body)).await?.value)
    }

    /// Posts a note on item `iid` of `collection`.
    pub(crate) async fn note(&self, context: &Context, collection: &str, iid: &str, body: &str) -> Result<Comment> {
        let body = json!({ "body": without_quick_actions(body) });
        Ok(self.write::<Note>(context, Method::POST, &[collection, iid, "notes"], &body).await?.into())
    }
}

/// Escapes the lines that GitLab would run as commands, such as `/merge`. Markdown does not show the backslash.
pub(crate) fn without_quick_actions(text: &str) -> String {
    let is_command = |line: &str| {
        // GitLab drops carriage returns before it looks for commands.
        let line = line.replace('\r', "");
        let word = line.split(char::is_whitespace).next().and_then(|word| word.strip_prefix('/'));
        word.is_some_and(|word| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_'))
    };
    text.split_inclusive('\n').flat_map(|line| [if is_command(line) { "\\" } else { "" }, line]).collect()
}
