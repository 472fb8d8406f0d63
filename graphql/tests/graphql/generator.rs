//! Random requests for the executor's schema. They draw on few names, so that members of a batch clash.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Map, Value, json};

/// A request body, which is now and then invalid.
pub(crate) fn request(rng: &mut Rng) -> Value {
    let mut generator = Generator { rng, variables: BTreeSet::new(), fragments: Vec::new() };
    let roots = generator.selections("Query", 3);
    let Generator { rng, variables: used, fragments } = generator;

    let mut declarations = Vec::new();
    let mut variables = Map::from_iter([("fgq".to_owned(), json!(1)), ("b".to_owned(), json!(9))]);
    for name in used {
        let (kind, value, default) = match name {
            "flag" => ("Boolean!", json!(rng.bool()), json!(rng.bool())),
            _ => ("Int", json!(rng.choice([Some(1), Some(2), None]).unwrap()), json!(rng.u8(..9))),
        };
        let has_default = rng.bool();
        declarations
            .push(format!("${name}: {kind} {}", if has_default { format!("= {default}") } else { String::new() }));
        if rng.bool() || (name == "flag" && !has_default) {
            variables.insert(name.to_owned(), value);
        }
    }
    let mut definitions: Vec<_> =
        fragments.iter().enumerate().map(|(i, (on, body))| format!("fragment F{i} on {on} {body}")).collect();
    match rng.u8(..80) {
        0 => declarations.push("$unused: Int".to_owned()),
        1 => drop(declarations.pop()),
        2 => drop(definitions.pop()),
        3 => definitions.push("fragment F0 on Item { text }".to_owned()),
        4 => drop(variables.insert("a".to_owned(), json!("not a number"))),
        _ => {}
    }
    let header = if declarations.is_empty() { String::new() } else { format!("query Q({})", declarations.join(", ")) };
    definitions.push(header + &roots);
    rng.shuffle(&mut definitions);
    json!({"query": definitions.join("\n"), "variables": variables})
}

struct Generator<'a> {
    rng: &'a mut Rng,
    variables: BTreeSet<&'static str>,
    /// Each fragment's type and selections.
    fragments: Vec<(&'static str, String)>,
}

impl Generator<'_> {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn variable(&mut self, names: &[&'static str]) -> String {
        let name = self.pick(names);
        self.variables.insert(name);
        format!("${name}")
    }

    fn selections(&mut self, on: &'static str, depth: u8) -> String {
        let selections: String = (0..self.rng.u8(1..4))
            .map(|_| self.selection(on, depth) + self.pick(&[" ", ", ", "\n  ", " # $a ...F0 {\r\n"]))
            .collect();
        format!("{{ {selections}}}")
    }

    fn selection(&mut self, on: &'static str, depth: u8) -> String {
        let directive = match self.rng.u8(..12) {
            0 => format!("@skip(if: {})", self.variable(&["flag"])),
            1 => format!("@include(if: {})", self.variable(&["flag"])),
            _ => String::new(),
        };
        let reusable = self.fragments.iter().rposition(|(other, _)| *other == on);
        match (self.rng.u8(if depth == 0 { 0..4 } else { 0..12 }), reusable) {
            _ if self.rng.u16(..400) == 0 => "noSuchField".to_owned(),
            (0, _) => format!("__typename {directive}"),
            (1..=3, _) => format!("{} {directive}", self.field(&["text", "text", "text", "sure"])),
            (4, _) => format!("... on {on} {directive} {}", self.selections(on, depth - 1)),
            (5, _) => format!("... {directive} {}", self.selections(on, depth - 1)),
            (6, Some(fragment)) => format!("...F{fragment} {directive}"),
            (6 | 7, _) => {
                let body = self.selections(on, depth - 1);
                self.fragments.push((on, body));
                format!("...F{} {directive}", self.fragments.len() - 1)
            }
            (8, _) => format!("{} {directive} {}", self.field(&["root"]), self.selections("Query", depth - 1)),
            _ => {
                format!("{} {directive} {}", self.field(&["item", "list", "must"]), self.selections("Item", depth - 1))
            }
        }
    }

    /// The alias follows from the arguments, so a key that repeats is still valid.
    fn field(&mut self, names: &[&'static str]) -> String {
        let (name, number) = (self.pick(names), self.rng.u8(..20));
        match self.rng.u8(..5) {
            0 => format!("{name}{number}: {name}(n: -{number})"),
            1 => {
                let variable = self.variable(&["a", "b"]);
                format!("{name}_{}: {name}(n: {variable})", variable.trim_start_matches('$'))
            }
            2 => {
                let (variable, words) = (self.variable(&["a"]), r#"["", "$a \" # ...F0", """ b """]"#);
                format!("_{name}: {name}(filter: {{ns: [1, -2, {variable}], words: {words}}})")
            }
            _ => name.to_owned(),
        }
    }
}
