use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use forgegate_cache::{Ledger, QuotaManager};
use forgegate_core::{Clock, Error, ErrorKind, Result};

use crate::config::listed;
use crate::{Builder, Config, Project, QueueConfig, Upstream};

/// An app's upstreams and projects. Clones share one cache and one budget, so build one and pass it round.
#[derive(Clone)]
pub struct Forgegate(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub(crate) upstreams: BTreeMap<String, Upstream>,
    pub(crate) projects: BTreeMap<String, Project>,
    pub(crate) quota: QuotaManager,
    pub(crate) ledger: Ledger,
    pub(crate) clock: Clock,
    pub(crate) queue: QueueConfig,
}

impl Forgegate {
    /// Starts a set-up that needs no file.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The upstreams and projects of `config`. It fails as [`Builder::build`] does.
    pub fn from_config(config: &Config) -> Result<Self> {
        Self::builder().config(config).build()
    }

    /// The project called `name`. Fails with [`ErrorKind::NotFound`], naming those that exist.
    pub fn project(&self, name: &str) -> Result<&Project> {
        find("project", &self.0.projects, name)
    }

    /// Every project, in the order of their names.
    pub fn projects(&self) -> impl Iterator<Item = &Project> {
        self.0.projects.values()
    }

    /// The upstream called `name`. Fails with [`ErrorKind::NotFound`], naming those that exist.
    pub fn upstream(&self, name: &str) -> Result<&Upstream> {
        find("upstream", &self.0.upstreams, name)
    }

    /// Every upstream, in the order of their names.
    pub fn upstreams(&self) -> impl Iterator<Item = &Upstream> {
        self.0.upstreams.values()
    }

    /// The budgets of every upstream. With [`Builder::gateway`] they are kept there, and this is empty.
    pub fn quota(&self) -> &QuotaManager {
        &self.0.quota
    }

    /// Who spent what, and the latest calls. With [`Builder::gateway`] they are kept there, and this is empty.
    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    /// The settings of the write queue.
    #[doc(hidden)]
    pub fn queue_config(&self) -> &QueueConfig {
        &self.0.queue
    }

    /// The clock that ages and resets are read against.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }
}

fn find<'a, T>(noun: &str, known: &'a BTreeMap<String, T>, name: &str) -> Result<&'a T> {
    let missing = || format!("there is no {noun} of that name; the {noun}s are: {}", listed(known.keys()));
    known.get(name).ok_or_else(|| Error::new(ErrorKind::NotFound, missing()))
}

impl fmt::Debug for Forgegate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts { upstreams, projects, .. } = &*self.0;
        f.debug_struct("Forgegate").field("upstreams", &upstreams.keys()).field("projects", &projects.keys()).finish()
    }
}
