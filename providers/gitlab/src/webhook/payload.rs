//! The JSON of deliveries, which differs from the API's.

use chrono::{DateTime, Utc};
use serde::Deserialize;

use crate::wire::{Commit, Job, User};

#[derive(Deserialize)]
pub(super) struct Envelope {
    pub(super) object_kind: Option<String>,
    /// Missing where the subject belongs to a group or to the instance.
    pub(super) project: Option<Project>,
}

#[derive(Deserialize)]
pub(super) struct Project {
    pub(super) id: u64,
    pub(super) path_with_namespace: String,
    pub(super) default_branch: Option<String>,
}

/// A delivery about an `A`.
#[derive(Deserialize)]
pub(super) struct Payload<A> {
    pub(super) object_attributes: A,
    /// Who acted, who need not be the author.
    pub(super) user: Option<User>,
    pub(super) merge_request: Option<Item>,
    #[serde(alias = "work_item")]
    pub(super) issue: Option<Item>,
    pub(super) reviewers: Option<Vec<Reviewer>>,
    pub(super) changes: Option<Changes>,
    pub(super) builds: Option<Vec<Job>>,
}

/// An issue or a merge request.
#[derive(Deserialize)]
pub(super) struct Item {
    pub(super) id: u64,
    pub(super) iid: u64,
    pub(super) action: Option<String>,
    pub(super) title: Option<String>,
    pub(super) url: Option<String>,
    pub(super) author_id: Option<u64>,
    pub(super) updated_at: Option<Time>,
    pub(super) source_branch: Option<String>,
    pub(super) target_branch: Option<String>,
    pub(super) source_project_id: Option<u64>,
    pub(super) target_project_id: Option<u64>,
    pub(super) last_commit: Option<Commit>,
}

#[derive(Deserialize)]
pub(super) struct Reviewer {
    pub(super) id: u64,
    pub(super) state: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Changes {
    pub(super) reviewers: Option<serde::de::IgnoredAny>,
}

/// A comment, or an emoji, which has only an id.
#[derive(Deserialize)]
pub(super) struct Note {
    pub(super) id: u64,
    pub(super) action: Option<String>,
    pub(super) note: Option<String>,
    pub(super) url: Option<String>,
    pub(super) system: Option<bool>,
    pub(super) created_at: Option<Time>,
}

#[derive(Deserialize)]
pub(super) struct Pipeline {
    pub(super) id: u64,
    pub(super) sha: String,
    pub(super) status: String,
    /// For a merge request, its source branch, which may be a fork's `main`.
    pub(super) r#ref: Option<String>,
    pub(super) tag: Option<bool>,
    pub(super) source: Option<String>,
    pub(super) url: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Build {
    pub(super) pipeline_id: u64,
    pub(super) sha: String,
}

#[derive(Deserialize)]
pub(super) struct Push {
    pub(super) r#ref: String,
    pub(super) before: String,
}

/// In RFC 3339, or as older versions write it: `2026-01-05 09:00:00 UTC`, or with an offset.
#[derive(Deserialize)]
pub(super) struct Time(String);

impl Time {
    pub(super) fn parse(&self) -> Option<DateTime<Utc>> {
        self.0.parse().ok()
    }
}
