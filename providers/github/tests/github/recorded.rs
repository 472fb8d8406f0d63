//! The provider against GitHub's recorded replies and published schema.

use std::fs;
use std::path::Path;

use apollo_compiler::{ExecutableDocument, Schema};
use forgegate_core::provider::Verdict;
use forgegate_core::{Context, ErrorKind, IssueFilter, LimitKind};
use forgegate_testkit::recorded::{self, Exchange};

use crate::rig::{API, Rig, dialect, request};

fn exchanges() -> Vec<Exchange> {
    recorded::load("github", &API.parse().unwrap())
}

#[test]
#[ignore = "needs ../shared/recorded"]
fn every_recorded_reply_is_classified_as_labelled() {
    let (dialect, connection) = (dialect(), Rig::new().connection());
    for Exchange { name, request: recorded, reply, now, expect, .. } in exchanges() {
        // Recordings keep no request bodies.
        let request = if recorded.url.path() == "/graphql" { request("{ viewer { login } }") } else { recorded };
        let read = dialect.interpret(&dialect.classify(&request).unwrap(), &reply, now);
        let class = match (&read.verdict, connection.error_for(&reply).kind()) {
            (Verdict::Fine, _) if reply.status == 304 => "not_modified",
            (Verdict::Fine, _) => "ok",
            (Verdict::Limited(limit), _) if limit.kind == LimitKind::Primary => "primary",
            (Verdict::Limited(_), _) => "secondary",
            (Verdict::Transient, _) => "server_error",
            (_, ErrorKind::Forbidden) => "forbidden",
            (_, ErrorKind::Unauthorized) => "unauthorized",
            (_, ErrorKind::NotFound) => "not_found",
            _ => "other",
        };
        assert_eq!(class, expect.class, "{name}");
        if let Verdict::Limited(limit) = &read.verdict {
            assert_eq!(limit.retry_after.map(|wait| wait.as_secs()), expect.retry_after_s, "{name}");
        }
        // The counters of a 401 are those of the caller's address.
        if class == "unauthorized" || expect.limit.or(expect.remaining).is_none() {
            assert!(read.readings.is_empty() || request.url.path() == "/rate_limit", "{name}");
            continue;
        }
        let reading = &read.readings[0];
        let figures = (reading.limit, reading.remaining, reading.reset_at.map(|time| time.timestamp()));
        assert_eq!(figures, (expect.limit, expect.remaining, expect.reset_epoch), "{name}");
        assert!(expect.resource.is_none_or(|resource| resource == reading.resource), "{name}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs ../shared/recorded"]
async fn recorded_issues_and_reports_are_read() {
    let (rig, context, exchanges) = (Rig::new(), Context::default(), exchanges());
    let play = |name| {
        let body: serde_json::Value = exchanges.iter().find(|it| it.name == name).unwrap().reply.json().unwrap();
        rig.answer_next(body.clone());
        body
    };
    let tracker = rig.tracker("octo/app");
    let body = play("issue-200");
    assert_eq!(tracker.issue(&context, "1").await.unwrap().value.title, body["title"]);
    let body = play("list-200-issues-link");
    let issues = body.as_array().unwrap().iter().filter(|item| item.get("pull_request").is_none());
    assert_eq!(tracker.issues(&context, &IssueFilter::default()).await.unwrap().value.items.len(), issues.count());
    for name in ["rate-limit-200-2019", "rate-limit-200-2024"] {
        let body = play(name);
        let budgets = tracker.rate_limit_status(&context).await.unwrap();
        let search = budgets.iter().find(|budget| budget.resource == "search").unwrap();
        assert_eq!(search.limit, body["resources"]["search"]["limit"].as_u64(), "{name}");
    }
}

#[test]
#[ignore = "needs ../shared/recorded"]
fn recorded_pulls_teach_their_ids_and_unknown_mergeability_is_brief() {
    for Exchange { name, request, reply, .. } in exchanges().into_iter().filter(|it| it.name.starts_with("pull-200")) {
        let lessons = dialect().learn(&request, &dialect().classify(&request).unwrap(), &reply);
        let body: serde_json::Value = reply.json().unwrap();
        let own = lessons.aliases.iter().find(|alias| alias.id == body["node_id"]).unwrap();
        assert_eq!(own.item, Some(body["number"].to_string()), "{name}");
        assert_eq!(lessons.max_ttl.is_some(), name.ends_with("mergeable-null"), "{name}");
    }
}

#[test]
#[ignore = "needs ../shared/schemas"]
fn every_query_is_valid_in_githubs_schema() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let text = fs::read_to_string(root.join("../../../shared/schemas/github.graphql")).unwrap();
    // GitHub's schema breaks a few rules of the specification itself.
    let schema = Schema::parse(text, "github.graphql").unwrap_or_else(|invalid| invalid.partial);
    let schema = apollo_compiler::validation::Valid::assume_valid(schema);
    let check = |text: String| ExecutableDocument::parse_and_validate(&schema, text, "query").map_err(|it| it.errors);
    let files = fs::read_dir(root.join("queries")).unwrap().map(|entry| entry.unwrap().path());
    let queries: Vec<_> = files.filter(|file| !file.ends_with("schema.graphql")).collect();
    assert!(!queries.is_empty() && check("{ viewer { noSuchField } }".into()).is_err());
    for file in queries {
        check(fs::read_to_string(&file).unwrap()).unwrap_or_else(|errors| panic!("{}: {errors}", file.display()));
    }
}
