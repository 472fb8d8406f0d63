//! What replies teach: which project a numeric id is, and what a merge request depends on.

use std::time::Duration;

use forgegate_core::provider::{Alias, Lessons, Plan, headers};
use forgegate_core::transport::Reply;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::tags::{self, ItemKind};
use crate::wire;

const UNSETTLED_TTL: Duration = Duration::from_secs(2);

/// The members that identify a project, an issue or a merge request.
#[derive(Deserialize)]
struct Identity {
    id: u64,
    path_with_namespace: Option<String>,
    project_id: Option<u64>,
    references: Option<References>,
    state: Option<String>,
    sha: Option<String>,
    target_branch: Option<String>,
    detailed_merge_status: Option<String>,
}

#[derive(Deserialize)]
struct References {
    full: String,
}

pub(crate) fn lessons(plan: &Plan, reply: &Reply) -> Lessons {
    let mut lessons = Lessons::default();
    // The ETag covers the body alone, so it would not show that a full last page has gained a successor.
    if let Some(page_size) = headers::number(reply, "x-per-page").filter(|_| wire::next_page(reply).is_none()) {
        lessons.distrust_etag = reply.json::<Vec<IgnoredAny>>().is_ok_and(|rows| rows.len() as u64 >= page_size);
    }
    // Only these endpoints are believed: others can return JSON that a user wrote.
    match plan.endpoint.strip_prefix("/api/v4/projects/{id}") {
        Some("" | "/issues" | "/issues/{id}" | "/merge_requests") => {
            let found = reply.json().or_else(|_| reply.json().map(|one| vec![one])).unwrap_or_default();
            lessons.aliases = found.iter().flat_map(Identity::aliases).collect();
            lessons.aliases.sort_by(|a, b| a.id.cmp(&b.id));
            lessons.aliases.dedup();
        }
        Some("/merge_requests/{id}") => {
            let Ok(found) = reply.json::<Identity>() else { return lessons };
            lessons.aliases = found.aliases();
            if let Some(project) = plan.tags.first().map(|tag| &tag.subject) {
                lessons.tags.extend(found.sha.and_then(|sha| tags::commit(project, &sha)));
                lessons.tags.push(project.base_branch(found.target_branch.as_deref()));
            }
            let is_unsettled = found.detailed_merge_status.as_deref().is_some_and(wire::is_unsettled);
            let is_changing =
                matches!((found.state.as_deref(), is_unsettled), (Some("opened"), true) | (Some("locked"), _));
            lessons.max_ttl = is_changing.then_some(UNSETTLED_TTL);
        }
        _ => {}
    }
    lessons
}

impl Identity {
    fn aliases(&self) -> Vec<Alias> {
        if let Some(path) = &self.path_with_namespace {
            return vec![Alias::repository(tags::project_id(self.id), path)];
        }
        let of_kind = |kind: ItemKind| {
            let (path, iid) = self.references.as_ref()?.full.rsplit_once(kind.sigil())?;
            let item = Alias::item(kind.global_id(self.id), path, kind.key(iid.parse().ok()?));
            Some(vec![Alias::repository(tags::project_id(self.project_id?), path), item])
        };
        of_kind(ItemKind::Issue).or_else(|| of_kind(ItemKind::MergeRequest)).unwrap_or_default()
    }
}
