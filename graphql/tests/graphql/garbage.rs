//! Damaged requests and replies cause no panic, and what is made of them is well formed.

use fastrand::Rng;
use forgegate_graphql::{Batch, Operation, Split};
use serde_json::{Map, Value};

use crate::executor::execute;
use crate::{generator, parse, parse_body};

const SPLINTERS: &str =
    r#"{ } [ ] ( ) " """ \ \u \ud800 \u{110000} \u{ $ ... @ : , ! = # - 0 1e999 é 😀 on fragment query null fgq1_"#;

fn damage(rng: &mut Rng, text: &str) -> String {
    let splinters: Vec<_> = SPLINTERS.split(' ').chain(["", "\0", "\r", "\u{feff}"]).collect();
    let mut chars: Vec<char> = text.chars().collect();
    for _ in 0..rng.u8(1..4) {
        let start = rng.usize(..=chars.len());
        let end = if rng.u8(..20) == 0 { chars.len() } else { chars.len().min(start + rng.usize(..4)) };
        chars.splice(start..end, rng.choice(&splinters).unwrap().chars());
    }
    chars.into_iter().collect()
}

#[test]
fn a_damaged_request_is_refused_or_keeps_its_meaning_when_merged() {
    let (mut rng, mut merged) = (Rng::with_seed(1), 0);
    for _ in 0..3_000 {
        let request = generator::request(&mut rng);
        let from_body = Operation::from_json(damage(&mut rng, &request.to_string()).as_bytes());
        let from_text = Operation::new(&damage(&mut rng, request["query"].as_str().unwrap()), Map::new(), None);
        for operation in [from_body, from_text].into_iter().flatten().filter(Operation::is_mergeable) {
            let twice = Operation::from_json(&Batch::merge(&[&operation, &operation]).body()).unwrap();
            assert_eq!(twice.all_fields().count(), 2 * operation.all_fields().count(), "{}", operation.canonical());
            merged += 1;
        }
    }
    assert!(merged > 100, "{merged}");
}

#[test]
fn a_damaged_reply_is_spoiled_or_splits_into_json() {
    let (mut rng, mut answered) = (Rng::with_seed(2), 0);
    for _ in 0..100 {
        let batch = Batch::merge(&[&parse_body(&generator::request(&mut rng)).unwrap(), &parse("{ text }")]);
        let reply = execute(&batch.body());
        for _ in 0..50 {
            let damaged = damage(&mut rng, &reply);
            match batch.split(damaged.as_bytes()) {
                Split::Spoiled { suspects } => assert!(suspects.iter().all(|&member| member < 2)),
                // A lone surrogate or a huge number passes through, but is no `Value`.
                Split::Answers(_) if serde_json::from_str::<Value>(&damaged).is_err() => {}
                Split::Answers(answers) => {
                    assert!(answers.iter().all(|it| serde_json::from_slice::<Value>(it).unwrap()["data"].is_object()));
                    answered += 1;
                }
            }
        }
    }
    assert!(answered > 100, "{answered}");
}
