//! What a client's write is for.

use forgegate_core::provider::{Evidence, Intent, Plan, WriteKind};
use forgegate_core::transport::Request;

const ISSUE: &str = "query($id: String!) { found: issue(id: $id) { id } }";
const COMMENT: &str = "query($id: String!) { found: comment(id: $id) { id } }";

pub(crate) fn intent(request: &Request, plan: &Plan) -> Intent {
    let (root, kind, query) = match plan.operation.as_ref().map(|operation| operation.fields()) {
        Some([root]) if root.name() == "issueCreate" => (root, WriteKind::NewIssue, ISSUE),
        Some([root]) if root.name() == "commentCreate" => (root, WriteKind::Comment, COMMENT),
        _ => return Intent::new(WriteKind::Other, plan),
    };
    // Linear inserts an id that the client chose only once.
    let client_id = root.argument("input").and_then(|input| input.get("id")?.as_str());
    let mut intent = Intent::new(kind, plan);
    intent.evidence =
        client_id.map(|id| Evidence::in_query(request, query, id).showing("/data/found/id", id.to_ascii_lowercase()));
    intent
}
