//! Each member of a batch gets, byte for byte, what it would have got alone.

use fastrand::Rng;
use forgegate_graphql::{Batch, Operation, Split};
use serde_json::Value;

use crate::executor::execute;
use crate::{generator, parse_body};

struct Member {
    request: Value,
    operation: Operation,
    alone: String,
}

impl Member {
    fn has_data(&self) -> bool {
        serde_json::from_str::<Value>(&self.alone).unwrap()["data"].is_object()
    }
}

#[derive(Debug, Default)]
struct Tally {
    answers: usize,
    answers_with_errors: usize,
    bubbled: usize,
    invalid: usize,
}

/// Sends `members` together, and again without the suspects until the reply splits.
fn check(mut members: Vec<Member>, tally: &mut Tally) {
    while !members.is_empty() {
        let batch = Batch::merge(&members.iter().map(|member| &member.operation).collect::<Vec<_>>());
        let body: Value = serde_json::from_slice(&batch.body()).unwrap();
        assert!(body["query"].as_str().unwrap().len() <= members.iter().map(|it| it.operation.text_len()).sum());
        let reply = execute(&batch.body());
        match batch.split(reply.as_bytes()) {
            Split::Answers(answers) => {
                assert_eq!(answers.len(), members.len());
                for (answer, member) in answers.into_iter().zip(members.drain(..)) {
                    assert_eq!(String::from_utf8(answer).unwrap(), member.alone, "{}\n{body}", member.request);
                    tally.answers += 1;
                    tally.answers_with_errors += usize::from(member.alone.contains("\"errors\""));
                }
            }
            Split::Spoiled { suspects } => {
                assert!(
                    suspects.iter().any(|&i| !members[i].has_data()),
                    "no culprit in {suspects:?}\n{body}\n{reply}"
                );
                for suspect in suspects.into_iter().rev() {
                    let member = members.remove(suspect);
                    assert!(member.alone.contains("\"errors\""), "{} is blameless\n{reply}", member.request);
                    tally.bubbled += usize::from(member.alone.contains("\"data\":null"));
                    tally.invalid += usize::from(!member.alone.contains("\"data\""));
                }
            }
        }
    }
}

#[test]
fn each_member_gets_what_it_would_have_got_alone() {
    let mut tally = Tally::default();
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let members = (0..rng.u8(1..14)).map(|_| {
            let request = generator::request(&mut rng);
            Member { operation: parse_body(&request).unwrap(), alone: execute(request.to_string().as_bytes()), request }
        });
        check(members.filter(|member| member.operation.is_mergeable()).collect(), &mut tally);
    }
    let Tally { answers, answers_with_errors, bubbled, invalid } = tally;
    assert!(answers > 800 && answers_with_errors > 100 && bubbled > 20 && invalid > 10, "too easy: {tally:?}");
}
