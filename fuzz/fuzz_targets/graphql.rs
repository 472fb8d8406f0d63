//! Parsing, pricing, merging and splitting: a document, its variables, and the reply to a batch of two of it.

#![no_main]

use forgegate_fuzz::parts;
use forgegate_graphql::{Batch, Operation, Split};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [document, variables, reply] = parts(input);
    let variables = serde_json::from_slice(variables).unwrap_or_default();
    let parsed = Operation::from_json(document);
    let Ok(operation) = parsed.or_else(|_| Operation::new(&String::from_utf8_lossy(document), variables, None)) else {
        return;
    };
    let _ = (operation.connections(), operation.complexity(0.1, 1.0, 50));
    if !operation.is_mergeable() {
        return;
    }
    let batch = Batch::merge(&[&operation, &operation]);
    match Operation::from_json(&batch.body()) {
        Ok(twice) => assert_eq!(twice.all_fields().count(), 2 * operation.all_fields().count()),
        Err(error) => assert!(error.is_too_large(), "the merged document is malformed: {error}"),
    }
    match batch.split(reply) {
        Split::Spoiled { suspects } => assert!(suspects.iter().all(|&member| member < 2)),
        // A lone surrogate or a huge number passes through, but is no `Value`.
        Split::Answers(_) if serde_json::from_slice::<Value>(reply).is_err() => {}
        Split::Answers(answers) => {
            assert_eq!(answers.len(), 2);
            assert!(answers.iter().all(|answer| serde_json::from_slice::<Value>(answer).unwrap()["data"].is_object()));
        }
    }
});
