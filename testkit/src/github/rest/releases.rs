//! Releases, and the download and upload of their assets.

use serde_json::{Value, json};

use super::{Handled, Rest, created, invalid, not_found, number, ok, required};
use crate::Answer;
use crate::github::PUBLIC_API;
use crate::github::storage::Storage;
use crate::github::world::{Asset, Release, Repo, name_id, part_id, split_part_id, timestamp};

const BINARY: &str = "application/octet-stream";

pub(super) fn route(repo: &mut Repo, storage: &mut Storage, call: &Rest<'_>, method: &str, path: &[&str]) -> Handled {
    let render = |repo: &Repo, found: Option<&Release>| found.map(|it| release(call, repo, it)).ok_or_else(not_found);
    match (method, path) {
        ("GET", []) => call.page(repo, None, repo.releases.iter().rev().collect(), |it| release(call, repo, it)),
        ("GET", ["latest"]) => ok(render(repo, repo.releases.last())?),
        ("GET", ["tags", tag]) => ok(render(repo, repo.releases.iter().find(|release| release.tag == *tag))?),
        ("POST", []) => {
            repo.releases.push(Release { tag: required(&call.input()?, "tag_name")?.into(), assets: Vec::new() });
            created(render(repo, repo.releases.last())?)
        }
        ("GET" | "DELETE", ["assets", id]) => {
            let id = number(id)?;
            let owner = by_id(repo, split_part_id(id).0)?;
            let found = owner.assets.iter().find(|asset| asset_id(owner, asset) == id).ok_or_else(not_found)?.clone();
            if method == "DELETE" {
                owner.assets.retain(|asset| asset.name != found.name);
                Ok(Answer::empty(204))
            } else if call.accepts(BINARY) {
                Ok(storage.redirect(call.http, BINARY, found.content))
            } else {
                let owner = owner.clone();
                ok(asset(call, repo, &owner, &found))
            }
        }
        ("POST", [id, "assets"]) => {
            let name = call.parameter("name").ok_or_else(|| invalid("name", "missing_field"))?;
            let (owner, new) =
                (by_id(repo, number(id)?)?, Asset { name: name.into(), content: call.http.body.clone() });
            if owner.assets.iter().any(|asset| asset.name == name) {
                return Err(invalid("name", "already_exists"));
            }
            owner.assets.push(new.clone());
            let owner = owner.clone();
            created(asset(call, repo, &owner, &new))
        }
        ("GET", [id, rest @ ..]) => {
            let found = by_id(repo, number(id)?)?.clone();
            match rest {
                [] => ok(release(call, repo, &found)),
                ["assets"] => call.page(repo, None, found.assets.iter().collect(), |it| asset(call, repo, &found, it)),
                _ => Err(not_found()),
            }
        }
        _ => Err(not_found()),
    }
}

fn by_id(repo: &mut Repo, id: u64) -> Result<&mut Release, Box<Answer>> {
    repo.releases.iter_mut().find(|release| u64::from(name_id(&release.tag)) == id).ok_or_else(not_found)
}

/// It follows from the name, so that it outlasts the deletion of other assets.
fn asset_id(release: &Release, asset: &Asset) -> u64 {
    part_id(name_id(&release.tag).into(), split_part_id(name_id(&asset.name).into()).1)
}

fn release(call: &Rest<'_>, repo: &Repo, release: &Release) -> Value {
    let (id, tag, time) = (name_id(&release.tag), &release.tag, timestamp(repo.created_at));
    let url = format!("{}/releases/{id}", call.repo_url(repo));
    let uploads = url.replacen(PUBLIC_API, "https://uploads.github.com", 1).replacen("/api/v3/", "/api/uploads/", 1);
    json!({
        "id": id, "node_id": format!("RE_{id}"), "tag_name": tag, "name": tag, "body": "", "draft": false,
        "prerelease": false, "target_commitish": repo.default_branch, "author": call.user("mona"),
        "created_at": time, "published_at": time, "url": url, "assets_url": format!("{url}/assets"),
        "html_url": format!("{}/releases/tag/{tag}", repo.web_url()),
        "upload_url": format!("{uploads}/assets{{?name,label}}"),
        "assets": release.assets.iter().map(|it| asset(call, repo, release, it)).collect::<Value>(),
    })
}

fn asset(call: &Rest<'_>, repo: &Repo, release: &Release, asset: &Asset) -> Value {
    let (id, time) = (asset_id(release, asset), timestamp(repo.created_at));
    json!({
        "id": id, "node_id": format!("RA_{id}"), "name": asset.name, "label": "", "state": "uploaded",
        "content_type": BINARY, "size": asset.content.len(), "download_count": 0,
        "created_at": time, "updated_at": time, "url": format!("{}/releases/assets/{id}", call.repo_url(repo)),
        "browser_download_url": format!("{}/releases/download/{}/{}", repo.web_url(), release.tag, asset.name),
    })
}
