//! What members tell each other.

use forgegate_core::provider::{DataClass, Tag};
use serde::{Deserialize, Serialize};

/// PostgreSQL takes 8,000 bytes.
const LONGEST: usize = 7000;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Notice {
    pub(super) from: String,
    /// `None` for every upstream.
    pub(super) upstream: Option<String>,
    pub(super) news: News,
}

/// Its tags name their repositories, since the others may not know what an id stands for.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum News {
    Wrote(Vec<Tag>),
    Announced(Announcement),
    /// The account of this name has met a limit.
    Limited(String),
    /// Anything may have changed.
    Unknown,
}

/// What a webhook delivery means for the cache.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Announcement {
    pub(crate) repository: Option<String>,
    pub(crate) tags: Vec<Tag>,
    /// Pull requests and their commits.
    pub(crate) heads: Vec<(Tag, Tag)>,
    pub(crate) covers: Vec<DataClass>,
}

impl Notice {
    /// As few texts as hold `notices`, each on a line, in order.
    pub(super) fn pack(notices: Vec<Self>) -> Vec<String> {
        let mut texts: Vec<String> = Vec::new();
        for line in notices.into_iter().map(Self::encode) {
            match texts.last_mut() {
                Some(text) if text.len() + line.len() < LONGEST => {
                    text.push('\n');
                    text.push_str(&line);
                }
                _ => texts.push(line),
            }
        }
        texts
    }

    pub(super) fn unpack(text: &str) -> impl Iterator<Item = Self> {
        text.split('\n').map(Self::decode)
    }

    fn encode(mut self) -> String {
        let text = serde_json::to_string(&self).ok().filter(|text| text.len() <= LONGEST);
        text.unwrap_or_else(|| {
            (self.upstream, self.news) = (None, News::Unknown);
            serde_json::to_string(&self).unwrap_or_default()
        })
    }

    /// One that cannot be read, as from a newer version, may have said anything.
    fn decode(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or(Self { from: String::new(), upstream: None, news: News::Unknown })
    }
}
