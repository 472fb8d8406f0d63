//! What the dashboard's routes keep and work out. The page itself is in `gateway/web`.

mod board;
mod budgets;
mod reading;
mod sessions;
mod source;
mod subject;

use std::collections::BTreeMap;
use std::sync::Arc;

use forgegate::{Error, ErrorKind, Forgegate, Result};

use self::board::Board;
use self::budgets::Budgets;
use self::sessions::Sessions;
pub(super) use self::subject::{IssuesQuery, PullsQuery, Subject};

/// The actor that the dashboard's calls are counted under.
pub(super) const ACTOR: &str = "dashboard";

pub(super) struct Dashboard {
    pub(super) sessions: Sessions,
    pub(super) budgets: Budgets,
    boards: BTreeMap<String, Arc<Board>>,
}

impl Dashboard {
    pub(super) fn new(forgegate: &Forgegate) -> Self {
        let boards =
            forgegate.projects().map(|project| (project.name().to_owned(), Arc::new(Board::new(forgegate, project))));
        Self { sessions: Sessions::default(), budgets: Budgets::new(forgegate), boards: boards.collect() }
    }

    pub(super) fn board(&self, project: &str) -> Result<&Arc<Board>> {
        let missing = || Error::new(ErrorKind::NotFound, "there is no project of that name; /api/projects lists them");
        self.boards.get(project).ok_or_else(missing)
    }
}
