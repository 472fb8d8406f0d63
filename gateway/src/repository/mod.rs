//! The pull requests that a command is about, read through the running gateway if there is one.

mod remote;

use std::env;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use async_trait::async_trait;
use forgegate::{Context, Error, ErrorKind, Forgegate, Scm, Token, TokenSource, Upstream};
use remote::Remote;

use crate::setup::Setup;
use crate::state::{Running, ServedUpstream};
use crate::wiring::ACTOR_VARIABLE;

pub(crate) struct Repository {
    pub(crate) name: String,
    pub(crate) scm: Arc<dyn Scm>,
    gateway: Option<Arc<Running>>,
}

impl Repository {
    /// The repository of `project`, or else the one that the current directory is a clone of.
    pub(crate) fn open(setup: &Setup, project: Option<&str>) -> Result<Self> {
        let own = Forgegate::from_config(&setup.config)?;
        let (upstream, name) = project.map_or_else(|| of_git_remote(&own), |project| of_project(&own, project))?;
        // A gateway on another config may know another provider by this name, which must not get the token.
        let is_same =
            |served: &ServedUpstream| served.name == upstream.name() && served.base_url == *upstream.base_url();
        let running = Running::find(&setup.state)?.inspect(|gateway| setup.warn_of_other_config(&gateway.instance));
        let Some(gateway) = running.filter(|gateway| gateway.instance.upstreams.iter().any(is_same)).map(Arc::new)
        else {
            return Ok(Self { scm: upstream.scm(&name)?, name, gateway: None });
        };
        let tokens = Arc::new(WhileServing { gateway: gateway.clone(), tokens: upstream.token_source().clone() });
        let shared = Forgegate::builder().config(&setup.config).gateway(gateway.instance.origin());
        let shared = shared.token_source(upstream.name(), tokens).build()?;
        Ok(Self { scm: shared.upstream(upstream.name())?.scm(&name)?, name, gateway: Some(gateway) })
    }

    /// Whether it was read through a gateway that has since stopped, and so must be opened again.
    pub(crate) fn has_lost_its_gateway(&self) -> bool {
        self.gateway.as_ref().is_some_and(|gateway| !gateway.is_serving())
    }
}

/// The context of the program that `forgegate run` wired, or else of `command`.
pub(crate) fn context(command: &str) -> Context {
    Context::new(&env::var(ACTOR_VARIABLE).unwrap_or_else(|_| format!("forgegate-{command}")))
}

fn of_project<'a>(forgegate: &'a Forgegate, name: &str) -> Result<(&'a Upstream, String)> {
    let project = forgegate.project(name)?;
    // Its error says how to give the project one.
    project.scm()?;
    project.scm_upstream().zip(project.repo().map(Into::into)).context("the project has no repository")
}

fn of_git_remote(forgegate: &Forgegate) -> Result<(&Upstream, String)> {
    let remotes = Remote::all()?;
    for remote in &remotes {
        if let Some(found) = forgegate.upstreams().find_map(|upstream| Some((upstream, remote.repo_on(upstream)?))) {
            return Ok(found);
        }
    }
    match remotes.first() {
        Some(remote) => bail!("no upstream serves the git remote at {}; add one, or name a project", remote.host),
        None => bail!("this directory has no git remote; run the command in a clone, or name a project of the config"),
    }
}

/// Gives tokens only while the gateway has its port. After a crash, anyone may be listening there.
struct WhileServing {
    gateway: Arc<Running>,
    tokens: Arc<dyn TokenSource>,
}

#[async_trait]
impl TokenSource for WhileServing {
    async fn token(&self) -> forgegate::Result<Token> {
        let token = self.tokens.token().await?;
        self.gateway.is_serving().then_some(token).ok_or(Error::new(ErrorKind::Unreachable, "the gateway has stopped"))
    }

    async fn reject(&self, token: &Token) {
        self.tokens.reject(token).await;
    }

    fn account(&self) -> Option<Arc<str>> {
        self.tokens.account()
    }
}
