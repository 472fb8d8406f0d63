//! Verifying webhooks, and what they mean.

mod checks;
mod items;

use forgegate_core::Result;
use forgegate_core::provider::{Alias, DataClass, Delivery, Subject, Token, Webhook};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::tags;

pub(crate) fn verify(webhook: Webhook<'_>, secret: &Token) -> Result<()> {
    webhook.verify_signature("x-hub-signature-256", "sha256=", secret)
}

pub(crate) fn parse(webhook: Webhook<'_>) -> Result<Delivery> {
    use DataClass::{Checks, Comments, Item};
    let mut delivery = match webhook.required_header("x-github-event")? {
        "issues" => read(webhook, &[Item], items::issue),
        "issue_comment" => read(webhook, &[Comments], items::issue_comment),
        "pull_request" => read(webhook, &[Item], items::pull),
        "pull_request_review" | "pull_request_review_comment" | "pull_request_review_thread" => {
            read(webhook, &[Comments], items::review)
        }
        "check_run" => read(webhook, &[Checks], checks::run),
        "check_suite" => read(webhook, &[Checks], checks::suite),
        "workflow_run" => read(webhook, &[Checks], checks::workflow),
        "status" => read(webhook, &[Checks], checks::status),
        // Refs share their class with checks, of which a hook that sends pushes may say nothing.
        "push" => read(webhook, &[], push),
        "ping" => webhook.json().map(ping),
        _ => webhook.json::<IgnoredAny>().map(|_| Delivery::default()),
    }?;
    delivery.id = webhook.header("x-github-delivery").map(str::to_owned);
    Ok(delivery)
}

/// What every event in a repository has.
#[derive(Deserialize)]
struct Origin {
    #[serde(default)]
    action: String,
    repository: Repository,
}

#[derive(Deserialize)]
struct Repository {
    id: Option<u64>,
    node_id: Option<String>,
    full_name: String,
    default_branch: Option<String>,
}

impl Origin {
    fn name(&self) -> &str {
        &self.repository.full_name
    }

    fn subject(&self) -> Subject {
        Subject::named(self.name())
    }

    fn is_default(&self, branch: &str) -> bool {
        self.repository.default_branch.as_deref() == Some(branch)
    }

    /// Tags the pull requests whose base is `branch`, which has moved.
    fn base_moved(&self, branch: &str, delivery: &mut Delivery) {
        delivery.tags.push(self.subject().base_branch(Some(branch)));
        delivery.tags.extend(self.is_default(branch).then(|| self.subject().base_branch(None)));
    }
}

fn read<T: DeserializeOwned>(
    webhook: Webhook<'_>,
    covers: &[DataClass],
    interpret: fn(&Origin, T, &mut Delivery),
) -> Result<Delivery> {
    // Two passes, because serde's `flatten` would hold all of a large payload in memory.
    let (origin, payload): (Origin, T) = (webhook.json()?, webhook.json()?);
    let ids = [origin.repository.node_id.clone(), origin.repository.id.map(tags::repository_id)];
    let aliases = ids.into_iter().flatten().map(|id| Alias::repository(id, origin.name())).collect();
    let mut delivery = Delivery::builder().repository(origin.name()).aliases(aliases).covers(covers.to_vec()).build();
    interpret(&origin, payload, &mut delivery);
    Ok(delivery)
}

#[derive(Deserialize)]
struct Push {
    r#ref: String,
    before: Option<String>,
}

fn push(origin: &Origin, push: Push, delivery: &mut Delivery) {
    let repository = origin.subject();
    delivery.tags.push(repository.listing());
    if let Some(branch) = push.r#ref.strip_prefix("refs/heads/") {
        // This reaches the pull requests whose head it was. For a new branch it is all zeros.
        let old_head = push.before.filter(|sha| sha.contains(|digit| digit != '0'));
        delivery.tags.extend(old_head.and_then(|sha| tags::commit(&repository, &sha)));
        origin.base_moved(branch, delivery);
    }
}

/// That of an organization's hook names no repository.
#[derive(Deserialize)]
struct Ping {
    repository: Option<Repository>,
}

fn ping(ping: Ping) -> Delivery {
    Delivery::builder().maybe_repository(ping.repository.map(|repository| repository.full_name)).build()
}
