use std::collections::BTreeMap;

use forgegate::{Forgegate, RepositoryMode, Upstream};

use crate::report::{Mode, RepositoryStatus};

/// The mode of each repository that is in a project or has sent a webhook.
pub(super) fn modes(forgegate: &Forgegate) -> Vec<RepositoryStatus> {
    let configured = forgegate.projects().flat_map(|project| {
        [project.scm_upstream().zip(project.repo()), project.tracker_upstream().zip(project.tracker_project())]
    });
    let mut known: BTreeMap<_, _> =
        configured.flatten().map(|(upstream, name)| ((upstream.name(), name.to_ascii_lowercase()), None)).collect();
    for engine in forgegate.upstreams().filter_map(Upstream::engine) {
        let modes = engine.repository_modes().into_iter();
        known.extend(modes.map(|mode| ((engine.name(), mode.repository.clone()), Some(mode))));
    }
    known.into_iter().map(|((upstream, repository), hook)| status(upstream, repository, hook)).collect()
}

fn status(upstream: &str, repository: String, hook: Option<RepositoryMode>) -> RepositoryStatus {
    let (covers, last_delivery_at, missed_change_at) =
        hook.map(|it| (it.covers, Some(it.last_delivery_at), it.missed_change_at)).unwrap_or_default();
    let mode = if covers.is_empty() { Mode::Polling } else { Mode::Webhooks };
    RepositoryStatus { upstream: upstream.to_owned(), repository, mode, covers, last_delivery_at, missed_change_at }
}
