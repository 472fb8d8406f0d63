//! The ways in which Linear names an issue.

use std::fmt;

use forgegate_core::provider::{Subject, Tag};
use sha2::{Digest, Sha256};
use uuid::Uuid;

pub(crate) enum IssueId {
    /// Such as `ENG-42`.
    Identifier {
        team: String,
        number: u64,
    },
    Uuid(Uuid),
}

impl IssueId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        Uuid::try_parse(text).ok().map(Self::Uuid).or_else(|| {
            let (team, number) = text.split_once('-').filter(|(team, _)| is_team_key(team))?;
            Some(Self::Identifier { team: team.to_ascii_uppercase(), number: number.parse().ok()? })
        })
    }

    pub(crate) fn tag(&self) -> Tag {
        match self {
            Self::Identifier { team, number } => Subject::named(team).item(number),
            Self::Uuid(id) => Tag::id(id.to_string()),
        }
    }
}

impl fmt::Display for IssueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Identifier { team, number } => write!(f, "{team}-{number}"),
            Self::Uuid(id) => id.fmt(f),
        }
    }
}

/// What belongs to no team. Its settings are the whole, and projects and the like the listing. No team has this name.
pub(crate) fn workspace() -> Subject {
    Subject::named("/workspace")
}

pub(crate) fn is_team_key(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric())
}

/// The id for something new under `parent`. One idempotency key gives one id, which Linear inserts only once.
///
/// Many workspaces have a team `ENG` and a key `1`, so the team's UUID keeps their ids apart.
pub(crate) fn client_id(team_id: &str, parent: &str, key: &str) -> Uuid {
    let hash = Sha256::digest(format!("forgegate\n{team_id}\n{parent}\n{key}"));
    // Linear takes only version 4, so the hash is given that shape.
    uuid::Builder::from_random_bytes(hash.first_chunk().copied().unwrap_or_default()).into_uuid()
}
