use std::collections::HashSet;

use forgegate_graphql::{Batch, Field, Operation, OperationKind};
use serde_json::{Map, json};

use crate::{parse, parse_body, with_variables};

fn key(body: &str) -> String {
    Operation::from_json(body.as_bytes()).unwrap().canonical().to_owned()
}

#[test]
fn the_name_picks_the_operation() {
    let document = "query Read { a } mutation Write { b } subscription Watch { c }";
    for (name, kind, root) in [
        ("Read", OperationKind::Query, "a"),
        ("Write", OperationKind::Mutation, "b"),
        ("Watch", OperationKind::Subscription, "c"),
    ] {
        let operation = Operation::new(document, Map::new(), Some(name)).unwrap();
        assert_eq!((operation.name(), operation.kind(), operation.fields()[0].name()), (Some(name), kind, root));
    }
    assert_eq!(parse("# mutation\n{ mutation }").kind(), OperationKind::Query);
}

#[test]
fn layout_and_key_order_do_not_change_the_key() {
    let variables = json!({"a": 1, "b": {"x": 1.5, "y": "12345678901234567890"}});
    let tidy = Operation::new("query Q($a:Int$b:In){f(a:$a b:$b){x y}}", variables.as_object().unwrap().clone(), None);
    let loose = key(r#"{"variables": {"b": {"y": "12345678901234567890", "x": 1.5}, "a": 1}, "operationName": "Q",
        "query": "\ufeffquery Q($a: Int, $b: In) { # why\r\n\tf(a: $a, b: $b) { x, y } }"}"#);
    assert_eq!(tidy.unwrap().canonical(), loose);
    assert_eq!(key(r#"{"query":"{a}"}"#), key(r#"{"query":"{a}","variables":null,"operationName":null}"#));
}

#[test]
fn whatever_could_change_the_answer_changes_the_key() {
    let bodies = [
        r#"{"query":"{a b}"}"#,
        r#"{"query":"{b a}"}"#,
        r#"{"query":"{ab}"}"#,
        r#"{"query":"{a:b}"}"#,
        r#"{"query":"{a b}","extensions":{"x":1}}"#,
        r#"{"query":"{a b}","extensions":{"x":2}}"#,
        r#"{"query":"{a b}","operationName":""}"#,
        r#"{"query":"{a b}","variables":{"x":null}}"#,
        r#"{"query":"{a b}","variables":"{\"x\":null}"}"#,
        r#"{"query":"{a b}","variables":{"x":[1,2]}}"#,
        r#"{"query":"{a b}","variables":{"x":[2,1]}}"#,
        r#"{"query":"{a b}","variables":{"x":100000000000000000000001}}"#,
        r#"{"query":"{a b}","variables":{"x":100000000000000000000002}}"#,
        r#"{"query":"{a(x:\"p q\")}"}"#,
        r#"{"query":"{a(x:\"p  q\")}"}"#,
        r#"{"query":"{a(x:\"p, q # r\")}"}"#,
        r#"{"query":"{a(x:[1,2])}"}"#,
        r#"{"query":"{a(x:[12])}"}"#,
        r#"{"query":"{a(x:[\"\",\"p\",\"\"])}"}"#,
        r#"{"query":"{a(x:[\"\"\"p\"\"\"])}"}"#,
        r#"{"query":"query A{a}query B{b}","operationName":"A"}"#,
        r#"{"query":"query A{a}query B{b}","operationName":"B"}"#,
    ];
    let mut keys = HashSet::new();
    for body in bodies {
        assert!(keys.insert(key(body)), "{body}");
    }
}

#[test]
fn variables_and_defaults_are_substituted() {
    let operation = with_variables(
        r#"query($given: Int = 1, $default: [E] = [OPEN], $null: Int = 3, $unset: Int) {
            f(a: $given, b: $default, c: $null, d: $unset, e: {x: [$given, $unset], y: $unset, z: -1.5}, s: "\u00e9\n", t: true)
        }"#,
        json!({"given": 7, "null": null}),
    );
    let arguments: Map<_, _> =
        operation.fields()[0].arguments().map(|(name, value)| (name.into(), value.clone())).collect();
    let expected = json!({"a": 7, "b": ["OPEN"], "c": null, "e": {"x": [7, null], "z": -1.5}, "s": "é\n", "t": true});
    assert_eq!(&arguments, expected.as_object().unwrap());
    let in_a_string = with_variables("query($n: Int) { f(n: $n) }", json!(r#"{"n": 4}"#));
    assert_eq!(in_a_string.fields()[0].argument("n"), Some(&json!(4)));
}

#[test]
fn fragments_are_inlined_in_order() {
    let operation =
        parse("fragment F on Pull { b { c } ... { d } } { x: a { ...F ... on Issue { e } f } ... on Query { g } }");
    let fields: Vec<_> = operation.all_fields().map(|field| (field.response_key(), field.type_condition())).collect();
    let (pull, issue, query) = (Some("Pull"), Some("Issue"), Some("Query"));
    assert_eq!(fields, [("x", None), ("b", pull), ("c", pull), ("d", pull), ("e", issue), ("f", None), ("g", query)]);
    assert_eq!(operation.root_count(), 2);
    assert_eq!(operation.fields()[0].descendants().map(Field::name).collect::<String>(), "abcdef");
}

#[test]
fn a_malformed_request_is_told_why() {
    for (body, cause) in [
        ("", "not JSON"),
        (r#"["secret"]"#, "not a JSON object"),
        (r#"{"query":7}"#, "no `query`"),
        (r#"{"query":"mutation{a}","query":"{a}"}"#, "repeats a key"),
        (r#"{"query":"{a}","variables":["secret"]}"#, "`variables`"),
        (r#"{"query":"{a}","operationName":1}"#, "`operationName`"),
        (r#"{"query":"{a}","operationName":"B"}"#, "names no operation"),
        (r#"{"query":"{a}{b}"}"#, "several operations"),
        (r#"{"query":"query A{a} mutation A{b}","operationName":"A"}"#, "several operations"),
        (r#"{"query":"fragment F on T{a}"}"#, "no operation"),
        (r#"{"query":"type T{a:Int}"}"#, "only operations and fragments"),
        (r#"{"query":"{\n a \"secret\"}"}"#, "line 2, column 4"),
        (r#"{"query":"{...F} fragment F on T{a{...G}} fragment G on T{...F}"}"#, "`F` spreads itself"),
    ] {
        let error = Operation::from_json(body.as_bytes()).unwrap_err();
        assert!(error.to_string().contains(cause) && !error.is_too_large(), "{body}: {error}");
        assert!(!format!("{error} {error:?}").contains("secret"), "{error:?}");
    }
}

#[test]
fn debug_shows_no_values() {
    fn shared(value: &(impl std::fmt::Debug + Send + Sync)) -> String {
        format!("{value:?}")
    }
    let operation = with_variables(r#"query($t: String) { login(a: $t, b: "secret") }"#, json!({"t": "secret"}));
    let shown = shared(&(&operation, operation.fields(), Batch::merge(&[&operation])));
    assert!(shown.contains("login") && !shown.contains("secret"), "{shown}");
}

#[test]
fn only_safe_queries_are_mergeable() {
    for query in [
        "{ __typename a a }",
        "{ ...F ... on Query { b } } fragment F on Query { a }",
        "query($s: Boolean!) { a { ...F } } fragment F on T { b @skip(if: $s) }",
    ] {
        assert!(parse(query).is_mergeable(), "{query}");
    }
    for query in [
        "mutation { a }",
        "subscription { a }",
        "{ __schema { types { name } } }",
        "{ ...F } fragment F on Query { t: __type(name: \"T\") { name } }",
        "query @skip(if: true) { a }",
        "{ a { ... @defer { b } } }",
        "{ a @stream { b } }",
        "{ a } fragment F on T { b }",
        "{ a { ...F } } fragment F on T { b } fragment F on T { c }",
        "{ a { ...F } }",
        "{ ...F a { ...F } } fragment F on Query { b }",
        "query($x: Int) { a }",
        "query($x: Int, $x: Int) { a(x: $x) }",
        "{ a(x: [{y: $x}]) }",
        "{ __a: b }",
        "{ a(x: \"fgq1_\") }",
    ] {
        assert!(!parse(query).is_mergeable(), "{query}");
    }
    for body in
        [json!({"query": "query A{a} query B{b}", "operationName": "A"}), json!({"query": "{a}", "extensions": {}})]
    {
        assert!(!parse_body(&body).unwrap().is_mergeable(), "{body}");
    }
}
