//! Turns the reply to a batch into each member's own answer.

use std::collections::{BTreeSet, HashSet};

use serde_json::value::RawValue;

use crate::json::{self, Members};
use crate::template::Location;
use crate::{Batch, prefix};

/// What the reply to a [`Batch`] means for its members.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Split {
    /// For each member, in order, the JSON body that it would have got alone.
    Answers(Vec<Vec<u8>>),
    /// The reply does not tell what each member would have got, so they must be asked again.
    Spoiled {
        /// The members that errors point at, by a renamed name or by location; ascending, and perhaps none.
        suspects: Vec<usize>,
    },
}

/// One member's part of a reply.
#[derive(Clone, Default)]
struct Share<'a> {
    data: Vec<(&'a str, &'a str)>,
    errors: Vec<String>,
}

impl Batch {
    /// Splits a reply's body. Values are kept byte for byte, and errors go to the member that their `path` names.
    ///
    /// The reply is spoiled if it is not a JSON object, if `data` is null, missing or lacks a root, if an error is not
    /// clearly one member's, or if it has `extensions`, which may be about any member. Plain values beside `data`, such
    /// as a request id, go to every member.
    pub fn split(&self, reply: &[u8]) -> Split {
        let reply = serde_json::from_slice(reply).unwrap_or(Members(Vec::new()));
        self.answers(&reply).map_or_else(|| Split::Spoiled { suspects: self.suspects(&reply) }, Split::Answers)
    }

    fn answers(&self, reply: &Members<'_>) -> Option<Vec<Vec<u8>>> {
        let data = Members::of(reply.get("data")?)?;
        let mut shares = vec![Share::default(); self.required_keys.len()];
        for (key, value) in &data.0 {
            let (member, key) = prefix::strip(key)?;
            shares.get_mut(member)?.data.push((key, value.get()));
        }
        for error in errors(reply)? {
            let (member, error) = self.restore(error)?;
            shares.get_mut(member)?.errors.push(error);
        }
        let is_clear = |(key, value): &(String, &RawValue)| {
            matches!(key.as_str(), "data" | "errors") || applies_to_all(value.get())
        };
        if !reply.0.iter().all(is_clear) {
            return None;
        }
        shares
            .iter()
            .zip(&self.required_keys)
            .map(|(share, required)| share.answer(reply, required.as_ref()?))
            .collect()
    }

    /// The member that an error belongs to, and the error as that member would have got it.
    fn restore(&self, error: &RawValue) -> Option<(usize, String)> {
        let members = Members::of(error)?;
        let path: Vec<&RawValue> = serde_json::from_str(members.get("path")?.get()).ok()?;
        let (member, _) = prefix::strip(&serde_json::from_str::<String>(path.first()?.get()).ok()?)?;
        if prefix::mentions(error.get()).any(|mentioned| mentioned != member) {
            return None;
        }
        let prefix = prefix::of(member);
        let restored = members.0.iter().filter_map(|(key, value)| {
            if key != "locations" {
                return Some((key, value.get().replace(&prefix, "")));
            }
            let origins: Option<Vec<_>> = locations(value)?.into_iter().map(|at| self.origin(at)).collect();
            Some((key, serde_json::to_string(&origins?).ok()?))
        });
        Some((member, json::object(restored)))
    }

    fn suspects(&self, reply: &Members<'_>) -> Vec<usize> {
        let left_out = self.required_keys.iter().enumerate().filter(|(_, keys)| keys.is_none());
        let mut suspects: BTreeSet<usize> = left_out.map(|(member, _)| member).collect();
        for error in errors(reply).unwrap_or_default() {
            suspects.extend(prefix::mentions(error.get()));
            // Many validation errors name only a field of the schema, but they say where it stands.
            let locations = Members::of(error).and_then(|error| locations(error.get("locations")?));
            suspects.extend(locations.into_iter().flatten().filter_map(|at| self.member_at(at)));
        }
        suspects.range(..self.required_keys.len()).copied().collect()
    }
}

impl Share<'_> {
    fn answer(&self, reply: &Members<'_>, required_keys: &[String]) -> Option<Vec<u8>> {
        let keys: HashSet<&str> = self.data.iter().map(|(key, _)| *key).collect();
        if !required_keys.iter().all(|key| keys.contains(key.as_str())) {
            return None;
        }
        let members = reply.0.iter().filter_map(|(key, value)| match key.as_str() {
            "data" => Some((key, json::object(self.data.iter().copied()))),
            "errors" if self.errors.is_empty() => None,
            "errors" => Some((key, format!("[{}]", self.errors.join(",")))),
            _ => Some((key, value.get().to_owned())),
        });
        Some(json::object(members).into_bytes())
    }
}

/// Whether a value beside `data` and `errors` says nothing about any one member.
fn applies_to_all(value: &str) -> bool {
    value == "{}" || !(value.starts_with(['{', '[']) || prefix::mentions(value).next().is_some())
}

/// `None` if `errors` is there but is not a list.
fn errors<'a>(reply: &Members<'a>) -> Option<Vec<&'a RawValue>> {
    reply.get("errors").map_or(Some(Vec::new()), |errors| serde_json::from_str(errors.get()).ok())
}

fn locations(value: &RawValue) -> Option<Vec<Location>> {
    serde_json::from_str(value.get()).ok()
}
