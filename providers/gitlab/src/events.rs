//! Comments and reviews as events. Webhooks and polls both make them here, so that each is reported once.

use forgegate_core::{Event, EventKind, ReviewDecision};

use crate::wire::User;

/// The comment `id`, on the item that `event` is about.
pub(crate) fn comment(event: Event, id: u64, author: Option<&User>) -> Event {
    authored(event, EventKind::Comment, id.to_string(), author)
}

/// A review has no id. An approval counts once a commit, and a request for changes, which outlives pushes, once.
pub(crate) fn review(mut event: Event, decision: ReviewDecision, reviewer: &User) -> Event {
    let id = match decision {
        ReviewDecision::Approved => format!("approval-{}-{}", reviewer.id, event.commit.as_deref().unwrap_or_default()),
        _ => format!("changes-{}", reviewer.id),
    };
    event.decision = Some(decision);
    authored(event, EventKind::Review, id, Some(reviewer))
}

fn authored(mut event: Event, kind: EventKind, id: String, author: Option<&User>) -> Event {
    (event.kind, event.comment_id) = (kind, Some(id));
    (event.author, event.author_id) = (author.map(|user| user.username.clone()), None);
    event
}
