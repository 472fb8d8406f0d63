//! The logs of Actions jobs. A job's commit status links to its web page, whose numbers are not the API's ids.

use forgegate_core::transport::{Request, Url};
use forgegate_core::{Check, CheckLog, Context, Error, ErrorKind, Fetched, Result};

use crate::repository::Repository;
use crate::wire::ActionsPage;

const RUNS: &str = "/actions/runs/";

/// The id `SHA/RUN/jobs/JOB` of the check on `sha` that links to `page`, if that is a job's.
pub(crate) fn job_id(page: &str, sha: &str) -> Option<String> {
    page.rsplit_once(RUNS).map(|(_, job)| format!("{sha}/{job}"))
}

impl Repository {
    /// Gives a check that Actions reported, whose link is relative, a whole URL and an id.
    pub(crate) fn locate_job(&self, mut check: Check, sha: &str) -> Check {
        if let Some(page) = check.url.take_if(|url| url.starts_with('/')) {
            check.id = job_id(&page, sha);
            check.url = self.connection.base_url().join(&page).ok().map(String::from);
        }
        check
    }

    pub(crate) async fn job_log(&self, context: &Context, check: &Check) -> Result<Fetched<CheckLog>> {
        let place = check.id.as_deref().and_then(|id| id.split_once('/'));
        let (sha, job) = place.ok_or_else(|| Error::unsupported("Gitea", "logs of checks other than Actions jobs"))?;
        let mut runs = self.url(&["actions", "runs"])?;
        runs.query_pairs_mut().append_pair("head_sha", sha);
        let run = self.id_of_page(context, runs, job.split('/').next().unwrap_or_default()).await?;
        let job = self.id_of_page(context, self.url(&["actions", "runs", &run, "jobs"])?, job).await?;
        self.connection.log(context, Request::get(self.url(&["actions", "jobs", &job, "logs"])?)).await
    }

    /// The id of the entry in `list` whose web page is `page`, below the repository's runs.
    async fn id_of_page(&self, context: &Context, list: Url, page: &str) -> Result<String> {
        let entries = self.list_in(context, list, |page: ActionsPage| page.jobs.unwrap_or_default()).await?.value;
        let entry = entries.items.into_iter().find(|entry| entry.html_url.ends_with(&format!("{RUNS}{page}")));
        let missing = || Error::new(ErrorKind::NotFound, "Gitea no longer lists the Actions job of this check");
        Ok(entry.ok_or_else(missing)?.id.to_string())
    }
}
