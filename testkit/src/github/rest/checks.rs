//! Branches, commits, check runs and statuses.

use serde_json::{Value, json};

use super::render::lower;
use super::{Handled, Rest, not_found, number, ok};
use crate::github::world::{Check, Head, Outcome, Repo, part_id, split_part_id, timestamp};

pub(super) fn route(repo: &Repo, call: &Rest<'_>, path: &[&str]) -> Handled {
    // A branch's name may span segments.
    let head = |name: &[&str]| repo.find_head(&name.join("/")).ok_or_else(not_found);
    let commit = |head: Head<'_>| {
        let sha = &head.commit.sha;
        json!({"sha": sha, "url": format!("{}/commits/{sha}", call.repo_url(repo)), "commit": {"message": head.title()}})
    };
    match path {
        ["commits", name @ .., "check-runs"] => {
            let head = head(name)?;
            let runs = head.commit.checks_of_kind(false).collect();
            call.page(repo, Some("check_runs"), runs, |(place, check)| check_run(call, head, place, check))
        }
        ["commits", name @ .., "statuses"] | ["statuses", name @ ..] => ok(statuses(head(name)?).into()),
        ["commits", name @ .., "status"] => {
            let head = head(name)?;
            let statuses = statuses(head);
            let overall = Outcome::overall(head.commit.checks.iter().filter(|check| check.is_status));
            // GitHub calls a commit without statuses pending.
            let state = lower(if statuses.is_empty() { Outcome::Running } else { overall }.state());
            ok(json!({"state": state, "sha": head.commit.sha, "total_count": statuses.len(), "statuses": statuses}))
        }
        ["commits", name @ ..] => ok(commit(head(name)?)),
        ["branches", name @ ..] => {
            ok(json!({"name": name.join("/"), "protected": false, "commit": commit(head(name)?)}))
        }
        ["check-runs", id, rest @ ..] => {
            let (head, place, check) = find_job(repo, number(id)?).ok_or_else(not_found)?;
            match rest {
                [] => ok(check_run(call, head, place, check)),
                ["annotations"] => ok(json!([])),
                _ => Err(not_found()),
            }
        }
        _ => Err(not_found()),
    }
}

/// A check run has the id of its Actions job.
pub(super) fn find_job(repo: &Repo, id: u64) -> Option<(Head<'_>, u64, &Check)> {
    let (run_id, wanted) = split_part_id(id);
    let head = repo.heads().find(|head| head.run_id == run_id)?;
    head.commit.checks_of_kind(false).find(|(place, _)| *place == wanted).map(|(place, check)| (head, place, check))
}

pub(super) fn check_run(call: &Rest<'_>, head: Head<'_>, place: u64, check: &Check) -> Value {
    let (id, time, conclusion) = (part_id(head.run_id, place), timestamp(head.time()), check.outcome.conclusion());
    let url = format!("{}/check-runs/{id}", call.repo_url(head.repo));
    json!({
        "id": id, "node_id": format!("CR_{id}"), "name": check.name, "head_sha": head.commit.sha,
        "status": lower(check.outcome.status()), "conclusion": lower(conclusion),
        "started_at": time, "completed_at": conclusion.map(|_| &time),
        "url": url, "html_url": head.job_url(place), "details_url": head.job_url(place), "pull_requests": [],
        "app": {"slug": "github-actions"},
        "output": {"annotations_count": 0, "annotations_url": format!("{url}/annotations")},
    })
}

fn statuses(head: Head<'_>) -> Vec<Value> {
    let status = |(place, check): (u64, &Check)| {
        let (id, time) = (part_id(head.run_id, place), timestamp(head.time()));
        json!({
            "id": id, "node_id": format!("SC_{id}"), "context": check.name, "state": lower(check.outcome.state()),
            "target_url": format!("https://ci.example.com/builds/{id}"), "created_at": time, "updated_at": time,
        })
    };
    head.commit.checks_of_kind(true).map(status).collect()
}
