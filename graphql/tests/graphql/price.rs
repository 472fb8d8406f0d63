use forgegate_graphql::Connections;
use serde_json::json;

use crate::{parse, with_variables};

#[test]
fn a_connection_counts_as_the_product_of_the_pages_above_it() {
    let operation = with_variables(
        "query($n: Int, $unset: Int) { viewer { repositories(first: 100) { nodes { ...R } } } }
        fragment R on Repository { issues(first: $unset, last: $n) { nodes { labels(first: 60) { nodes { name } } } } }",
        json!({"n": 50}),
    );
    assert_eq!((operation.connections().count, operation.connections().nodes), (5_101, 305_100));
    assert_eq!(parse("{ a(first: null) { b } }").connections(), Connections::default());
}

#[test]
fn complexity_matches_the_figures_that_linear_gives() {
    let issue = "issue(id: 1) { id title url state { name type } }";
    let ten: String = (0..10).map(|i| format!("i{i}: {issue}")).collect();
    for (roots, points) in [
        ("user(id: 1) { name }", 2.0),
        ("user(id: 1) { issues { nodes { id title url } } }", 66.0),
        ("user(id: 1) { issues(first: 10) { nodes { id title url } } }", 14.0),
        (issue, 3.0),
        (&ten, 25.0),
    ] {
        assert_eq!(parse(&format!("{{{roots}}}")).complexity(0.1, 1.0, 50).ceil(), points, "{roots}");
    }
}

#[test]
fn only_nodes_are_multiplied() {
    let edges = parse("{ issues(last: 10) { edges { node { id } } pageInfo { endCursor } } }");
    assert_eq!(edges.complexity(0.1, 1.0, 50), 12.1);
    assert_eq!(parse("{ issues(first: 10) { id } }").complexity(0.1, 1.0, 50), 11.0);
}

#[test]
fn absurd_pages_saturate() {
    let operation = parse(&format!("{}{{a}}{}", "{a(first: 1e30)".repeat(40), "}".repeat(40)));
    assert_eq!((operation.connections().count, operation.connections().nodes), (u64::MAX, u64::MAX));
    assert!((1e17..1e19).contains(&operation.complexity(0.1, 1.0, 50)));
}
