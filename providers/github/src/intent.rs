//! What a client's write is for.

use forgegate_core::provider::{Evidence, Intent, Plan, Tag, WriteKind};
use forgegate_core::transport::Request;
use forgegate_graphql::Field;
use serde_json::Value;

use crate::route::Route;
use crate::site::Site;

const MERGES: [&str; 3] = ["mergePullRequest", "enablePullRequestAutoMerge", "enqueuePullRequest"];
const MERGED: &str = "query($id: ID!) { node(id: $id) { ... on PullRequest { merged headRefOid } } }";

pub(crate) fn intent(site: &Site, request: &Request, plan: &Plan) -> Intent {
    if let Some(operation) = &plan.operation {
        return of_mutation(request, plan, operation.fields());
    }
    let member = |name: &str| {
        let body: Value = serde_json::from_slice(request.body.as_bytes()?).ok()?;
        body.get(name)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
    };
    let route = Route::new(site, &request.url);
    match (route.tail().as_slice(), route.item()) {
        (["pulls", _, merge], Some(number)) if merge.starts_with("merge") => {
            let merged_at = |head| Evidence::in_parent(request).showing("/merged", true).showing("/head/sha", head);
            Intent::merge(plan, number, member("sha").map(merged_at))
        }
        (["merges"], _) if !member("head").is_some_and(|head| is_hash(&head)) => {
            Intent::new(WriteKind::UnguardedMerge, plan)
        }
        _ => Intent::by_path(request, plan),
    }
}

fn is_hash(name: &str) -> bool {
    name.len() >= 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn input<'a>(root: &'a Field, name: &str) -> Option<&'a str> {
    root.argument("input")?.get(name)?.as_str().filter(|text| !text.is_empty())
}

fn of_mutation(request: &Request, plan: &Plan, roots: &[Field]) -> Intent {
    let is_merge = |root: &Field| MERGES.contains(&root.name());
    if roots.iter().any(|root| is_merge(root) && input(root, "expectedHeadOid").is_none()) {
        return Intent::new(WriteKind::UnguardedMerge, plan);
    }
    let [root] = roots else { return Intent::new(WriteKind::Other, plan) };
    match (root.name(), input(root, "pullRequestId").zip(input(root, "expectedHeadOid"))) {
        ("addComment", _) => Intent::new(WriteKind::Comment, plan),
        ("createIssue", _) => Intent::new(WriteKind::NewIssue, plan),
        (name, Some((id, head))) if is_merge(root) => {
            let merged = Evidence::in_query(request, MERGED, id).showing("/data/node/merged", true);
            let mut intent = Intent::new(WriteKind::GuardedMerge, plan);
            intent.target = Some(Tag::id(id));
            intent.evidence = (name == "mergePullRequest").then(|| merged.showing("/data/node/headRefOid", head));
            intent
        }
        _ => Intent::new(WriteKind::Other, plan),
    }
}
