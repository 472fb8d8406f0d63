//! A real GraphQL server over a made-up world, in which each value depends on every argument above it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use apollo_compiler::resolvers::{Execution, FieldError, ObjectValue, ResolveInfo, ResolvedValue};
use apollo_compiler::response::JsonMap;
use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Schema};
use serde_json::{Value, json};

static SCHEMA: LazyLock<Valid<Schema>> = LazyLock::new(|| {
    let arguments = "(n: Int, filter: Filter)";
    let fields = format!(
        "text{arguments}: String, sure{arguments}: String!, item{arguments}: Item, must{arguments}: Item!,
        list{arguments}: [Item!], root{arguments}: Query"
    );
    let schema =
        format!("input Filter {{ ns: [Int], words: [String] }} type Query {{ {fields} }} type Item {{ {fields} }}");
    Schema::parse_and_validate(schema, "schema").unwrap()
});

struct Object {
    type_name: &'static str,
    seed: u64,
}

impl ObjectValue for Object {
    fn type_name(&self) -> &str {
        self.type_name
    }

    fn resolve_field<'a>(&'a self, info: &'a ResolveInfo<'a>) -> Result<ResolvedValue<'a>, FieldError> {
        let mut hasher = DefaultHasher::new();
        (self.seed, info.field_name(), json!(info.arguments()).to_string()).hash(&mut hasher);
        let seed = hasher.finish();
        let object = |type_name, seed| ResolvedValue::object(Object { type_name, seed });
        Ok(match (seed % 16, info.field_name()) {
            (0, name) => return Err(FieldError { message: format!("{name} {seed} is gone") }),
            (1, _) => ResolvedValue::null(),
            (_, "text" | "sure") => ResolvedValue::leaf(seed.to_string()),
            (_, "list") => ResolvedValue::list([object("Item", seed), object("Item", !seed)]),
            (_, "root") => object("Query", seed),
            _ => object("Item", seed),
        })
    }
}

pub(crate) fn execute(body: &[u8]) -> String {
    let body: Value = serde_json::from_slice(body).unwrap();
    let variables: JsonMap = serde_json::from_value(body["variables"].clone()).unwrap();
    let document = match ExecutableDocument::parse_and_validate(&SCHEMA, body["query"].as_str().unwrap(), "query") {
        Ok(document) => document,
        Err(invalid) => {
            return json!({"errors": invalid.errors.iter().map(|error| error.to_json()).collect::<Vec<_>>()})
                .to_string();
        }
    };
    let root = Object { type_name: "Query", seed: 0 };
    match Execution::new(&SCHEMA, &document).raw_variable_values(&variables).execute_sync(&root) {
        Ok(response) => json!(response).to_string(),
        Err(error) => json!({"errors": [error.to_graphql_error(&document.sources)]}).to_string(),
    }
}
