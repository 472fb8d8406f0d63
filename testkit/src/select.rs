//! Answers GraphQL selections from JSON objects, with no schema.

use forgegate_graphql::Field;
use serde_json::{Map, Value, json};

/// What `fields` select of `value`. `resolve` gives a field of an object.
pub(crate) fn select(fields: &[&Field], value: Value, resolve: &dyn Fn(&Value, &Field) -> Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| select(fields, item, resolve)).collect(),
        Value::Object(_) if !fields.is_empty() => {
            let mut selected = Map::new();
            for field in fields {
                let key = field.response_key();
                let twins = fields.iter().filter(|twin| twin.response_key() == key);
                let children: Vec<&Field> = twins.flat_map(|twin| twin.children()).collect();
                selected.entry(key).or_insert_with(|| select(&children, resolve(&value, field), resolve));
            }
            selected.into()
        }
        leaf => leaf,
    }
}

/// The page of `nodes` that the `first` and `after` of `field` pick.
pub(crate) fn connection(field: &Field, nodes: Vec<Value>, usual: usize) -> Value {
    let start = field.argument("after").and_then(|after| after.as_str()?.parse().ok()).unwrap_or(0);
    let size = field.argument("first").and_then(|first| first.as_u64()?.try_into().ok()).unwrap_or(usual);
    let total = nodes.len();
    let nodes: Vec<Value> = nodes.into_iter().skip(start).take(size).collect();
    let end = start + nodes.len();
    let page = json!({ "hasNextPage": end < total, "hasPreviousPage": start > 0, "endCursor": end.to_string() });
    json!({ "nodes": nodes, "pageInfo": page })
}

/// The member `name` of `object`; null if there is none.
pub(crate) fn member<'a>(object: &'a Value, name: &str) -> &'a Value {
    object.get(name).unwrap_or(&Value::Null)
}

/// The member `name` of `object` as text; empty if it is not.
pub(crate) fn text<'a>(object: &'a Value, name: &str) -> &'a str {
    member(object, name).as_str().unwrap_or_default()
}
