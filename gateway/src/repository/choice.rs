//! Which repository a command means, and on which upstream.

use anyhow::{Context as _, Result, bail};
use forgegate::{Forgegate, Project, Upstream};

use super::remote::Remote;

type Choice<'a> = (&'a Upstream, String);

/// The repository of a project's name, of `OWNER/REPO` or of a URL.
pub(super) fn named<'a>(forgegate: &'a Forgegate, name: &str) -> Result<Choice<'a>> {
    match Remote::parse(name) {
        Some(remote) => of_remotes(forgegate, &[remote]),
        None if name.contains('/') => of_path(forgegate, name),
        None => of_project(forgegate.project(name)?),
    }
}

/// The repository that the current directory is a clone of; outside a clone, that of the only project.
pub(super) fn evident(forgegate: &Forgegate) -> Result<Choice<'_>> {
    let remotes = Remote::all();
    if !remotes.is_empty() {
        return of_remotes(forgegate, &remotes);
    }
    let projects: Vec<_> = forgegate.projects().filter(|project| project.scm_upstream().is_some()).collect();
    match projects[..] {
        [only] => of_project(only),
        [] => bail!("this directory has no git remote; run the command in a clone, or name a repository as OWNER/REPO"),
        _ => {
            let names: Vec<_> = projects.into_iter().map(Project::name).collect();
            bail!("this directory has no git remote; name one of the projects: {}", names.join(", "))
        }
    }
}

fn of_project(project: &Project) -> Result<Choice<'_>> {
    // Its error says how to give the project one.
    project.scm()?;
    project.scm_upstream().zip(project.repo().map(Into::into)).context("the project has no repository")
}

fn of_remotes<'a>(forgegate: &'a Forgegate, remotes: &[Remote]) -> Result<Choice<'a>> {
    let served = |remote: &Remote| forgegate.upstreams().find_map(|it| Some((it, remote.repo_on(it)?)));
    remotes.iter().find_map(served).with_context(|| {
        let host = remotes.first().map_or("", |remote| &remote.host);
        format!("no upstream serves {host}; list it in an upstream's `hosts`, or name a project")
    })
}

fn of_path<'a>(forgegate: &'a Forgegate, path: &str) -> Result<Choice<'a>> {
    let is_this = |project: &&Project| project.repo().is_some_and(|repo| repo.eq_ignore_ascii_case(path));
    let of_config = forgegate.projects().filter(is_this).find_map(Project::scm_upstream);
    let hosts: Vec<_> = forgegate.upstreams().filter(|upstream| upstream.scm(path).is_ok()).collect();
    let usual = hosts.iter().copied().find(|upstream| hosts.len() == 1 || upstream.name() == "github");
    let upstream = of_config.or(usual).context("cannot tell which upstream has that repository; give its URL")?;
    Ok((upstream, path.to_owned()))
}
