use forgegate_graphql::{MAX_BODY_BYTES, MAX_DEPTH, MAX_DOCUMENT_BYTES, MAX_TOKENS, MAX_VALUES, Operation};
use serde_json::{Map, json};

use crate::{parse, parse_body, with_variables};

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), core, &close.repeat(depth)].concat()
}

/// Fragments `F0` to `F{length}`, each with `body`, in which `NEXT` spreads the following one.
fn chain(length: usize, body: &str) -> String {
    let links =
        (0..length).map(|i| format!("fragment F{i} on T{{{}}}", body.replace("NEXT", &format!("...F{} ", i + 1))));
    links.chain([format!("fragment F{length} on T{{a}}")]).collect()
}

#[test]
fn a_document_past_a_limit_is_refused_by_name() {
    for (query, limit) in [
        (format!("{{a}}{}", " ".repeat(MAX_DOCUMENT_BYTES)), "bytes in a document"),
        (format!("{{a{}}}", ",".repeat(MAX_TOKENS)), "tokens"),
        (nested("{a", "", "}", MAX_DEPTH + 1), "nesting"),
        (nested("{a", "", "}", 10_000), "nesting"),
        (format!("{{a(x:{})}}", nested("[", "1", "]", 10_000)), "nesting"),
        (format!("{{a(x:{})}}", nested("{x:", "1", "}", 10_000)), "nesting"),
        (format!("query($x:{}){{a}}", nested("[", "Int", "]", 10_000)), "nesting"),
        (format!("{{...F0}}{}", chain(2_000, "NEXT")), "nesting"),
        (format!("{{...F0 a{}}}{}", nested("{a", "...F0", "}", 60), chain(60, "NEXT")), "nesting"),
        (
            format!("{{...F0}}{}", chain(90, "NEXT").replace("{a}", &nested("{", &"a ".repeat(12_000), "}", 1))),
            "copied",
        ),
        (format!("{{...F0}}{}", chain(80, "NEXT NEXT")), "fields"),
        (format!("{{...F0}}{}", chain(40, "a{NEXT} b{NEXT}")), "fields"),
    ] {
        let error = Operation::new(&query, Map::new(), None).unwrap_err();
        assert!(error.is_too_large() && error.to_string().contains(limit), "{query:.60}: {error}");
    }
}

#[test]
fn variables_past_a_limit_are_refused_by_name() {
    let body = |value: String| format!(r#"{{"query":"{{a}}","variables":{{"x":{value}}}}}"#);
    let copies = format!("query($x:String){{a(x:[{}])}}", "$x ".repeat(100));
    let deep = (0..MAX_DEPTH).fold(json!(1), |inner, _| json!([inner]));
    for (result, limit) in [
        (Operation::from_json(&vec![b' '; MAX_BODY_BYTES + 1]), "bytes of JSON"),
        (Operation::from_json(body(nested("[", "", "]", 10_000)).as_bytes()), "nesting"),
        (Operation::from_json(body(format!("[{}0]", "0,".repeat(MAX_VALUES))).as_bytes()), "JSON values"),
        (Operation::new("{a}", Map::from_iter([("x".into(), deep)]), None), "nesting"),
        (parse_body(&json!({"query": copies, "variables": {"x": "x".repeat(1 << 20)}})), "bytes in arguments"),
    ] {
        let error = result.unwrap_err();
        assert!(error.is_too_large() && error.to_string().contains(limit), "{error}");
    }
}

#[test]
fn large_real_requests_fit() {
    assert_eq!(parse(&nested("{a", "", "}", MAX_DEPTH)).all_fields().count(), MAX_DEPTH);
    let file = "[{\\\",".repeat(1 << 20);
    let commit = with_variables("mutation($file: String!) { commit(input: {file: $file}) }", json!({"file": file}));
    assert_eq!(commit.fields()[0].argument("input").unwrap()["file"], file);
    assert!(commit.footprint() > 2 * file.len());
}

#[test]
fn a_fragment_is_held_once_however_often_it_is_spread() {
    let operation = parse(&format!("{{a{{...F0}}}}{}", chain(12, "a{NEXT} b{NEXT}")));
    assert!(operation.all_fields().count() > 10_000);
    assert!(operation.footprint() < 10_000, "{}", operation.footprint());
}
