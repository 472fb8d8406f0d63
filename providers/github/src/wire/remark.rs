//! Comments and reviews, which REST and webhooks show alike.

use forgegate_core::{Event, EventKind, ReviewDecision, Trust};
use serde::Deserialize;

use super::{DateTime, User};
use crate::tags;

/// A comment or a review.
#[derive(Deserialize)]
pub(crate) struct Remark {
    id: u64,
    node_id: Option<String>,
    body: Option<String>,
    html_url: Option<String>,
    user: Option<User>,
    author_association: Option<Association>,
    state: Option<String>,
    created_at: Option<DateTime>,
    submitted_at: Option<DateTime>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RemarkKind {
    /// In the conversation of an issue or a pull request.
    Comment,
    ReviewComment,
    Review,
}

/// How an author stands to a repository.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(crate) enum Association {
    #[serde(rename = "OWNER")]
    Owner,
    #[serde(other)]
    Other,
}

impl Association {
    /// A member or collaborator may be able only to read, and a private member looks like an outsider.
    pub(crate) fn trust(association: Option<Self>) -> Trust {
        if association == Some(Self::Owner) { Trust::Writer } else { Trust::Unknown }
    }
}

impl Remark {
    /// The ids by which a write can name it.
    pub(crate) fn ids(&self, kind: RemarkKind) -> impl Iterator<Item = String> {
        self.node_id.clone().into_iter().chain([self.id(kind)])
    }

    /// Its event, made from one `about` its item; `None` for a review that is not submitted yet.
    pub(crate) fn event(self, kind: RemarkKind, about: Event) -> Option<Event> {
        let mut event = about;
        event.kind = if kind == RemarkKind::Review { EventKind::Review } else { EventKind::Comment };
        // REST has the state in upper case, and webhooks in lower.
        event.decision = match self.state.as_deref().map(str::to_ascii_lowercase).as_deref() {
            Some("pending") => return None,
            Some("approved") => Some(ReviewDecision::Approved),
            Some("changes_requested") => Some(ReviewDecision::ChangesRequested),
            _ => None,
        };
        event.comment_id = Some(self.id(kind));
        event.url = self.html_url.or(event.url);
        event.body = self.body;
        event.author = self.user.map(|user| user.login);
        event.trust = Association::trust(self.author_association);
        event.changed_at = self.submitted_at.or(self.created_at);
        Some(event)
    }

    fn id(&self, kind: RemarkKind) -> String {
        match kind {
            RemarkKind::Comment => tags::comment_id("issues", self.id),
            RemarkKind::ReviewComment => tags::comment_id("pulls", self.id),
            RemarkKind::Review => format!("review:{}", self.id),
        }
    }
}
