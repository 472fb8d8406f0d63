//! What a client's write is for.

use forgegate_core::provider::{Evidence, Intent, Plan, WriteKind};
use forgegate_core::transport::Request;
use serde_json::Value;

pub(crate) fn intent(request: &Request, plan: &Plan) -> Intent {
    let intent = Intent::by_path(request, plan);
    let number = request.url.path().trim_end_matches('/').rsplit('/').nth(1).and_then(|it| it.parse::<u64>().ok());
    let (WriteKind::UnguardedMerge, Some(number)) = (intent.kind, number) else { return intent };
    let body: Value = request.body.as_bytes().and_then(|body| serde_json::from_slice(body).ok()).unwrap_or_default();
    // Gitea takes an empty head to mean that any will do.
    let head = body.get("head_commit_id").and_then(Value::as_str).filter(|head| !head.is_empty());
    let merged_at = |head| Evidence::in_parent(request).showing("/merged", true).showing("/head/sha", head);
    Intent::merge(plan, number, head.map(merged_at))
}

#[cfg(test)]
mod tests {
    use forgegate_core::provider::{Plugin, Subject};
    use forgegate_core::transport::Method;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_merge_is_guarded_only_by_a_head_and_is_looked_up_in_its_pull_request() {
        let dialect = crate::Gitea.dialect("https://gitea.test".parse().unwrap());
        let merge = |head: &str| {
            let url = dialect.resolve("/api/v1/repos/octo/app/pulls/7/merge").unwrap();
            let request = Request::json(Method::POST, url, &json!({ "Do": "merge", "head_commit_id": head }));
            dialect.intent(&request, &dialect.classify(&request).unwrap())
        };
        assert_eq!(merge("").kind, WriteKind::UnguardedMerge);
        let guarded = merge("abc");
        assert_eq!((guarded.kind, guarded.target), (WriteKind::GuardedMerge, Some(Subject::named("octo/app").item(7))));
        assert_eq!(guarded.evidence.unwrap().request().url.path(), "/api/v1/repos/octo/app/pulls/7");
    }
}
