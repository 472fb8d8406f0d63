//! Builds the field tree from the syntax tree, within the limits.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use apollo_parser::cst::{self, CstNode};
use serde_json::{Map, Value};

use crate::document::{Document, fragment_name, selections, text, tokens, variable_name};
use crate::error::{Error, within};
use crate::field::{Argument, Details, Field};
use crate::json::Weight;
use crate::limits::{MAX_BODY_BYTES, MAX_DEPTH, MAX_FIELDS, MAX_VALUES};

/// What an `Arc` and the allocator add to each allocation.
const ALLOCATION_BYTES: usize = 32;

pub(crate) struct Inlined {
    pub(crate) fields: Box<[Field]>,
    pub(crate) heap_bytes: usize,
    /// How many of the document's fragments the operation reaches.
    pub(crate) fragments_used: usize,
}

pub(crate) fn inline(document: &Document, mut given: Map<String, Value>) -> Result<Inlined, Error> {
    let mut inliner = Inliner {
        document,
        variables: HashMap::new(),
        fragments: HashMap::new(),
        names: HashSet::new(),
        field_count: 0,
        copies: 0,
        deepest: 0,
        weight: Weight::default(),
        heap_bytes: 0,
    };
    for definition in document.variables() {
        let name = variable_name(&definition);
        let value = match given.remove(&name) {
            Some(value) => Some(value),
            None => inliner.value(definition.default_value().and_then(|default| default.value()))?,
        };
        inliner.variables.extend(value.map(|value| (name, Arc::new(value))));
    }
    let mut fields = Vec::new();
    inliner.select(document.operation.selection_set(), None, 1, &mut fields)?;

    let mut weight = inliner.weight;
    inliner.variables.values().for_each(|value| weight.add(value));
    let heap_bytes = inliner.heap_bytes
        + size_of_val(fields.as_slice())
        + weight.text_bytes
        + weight.values * (size_of::<Value>() + ALLOCATION_BYTES);
    Ok(Inlined { fields: fields.into(), heap_bytes, fragments_used: inliner.fragments.len() })
}

/// A fragment is built once and then shared, so a fragment bomb is counted without being expanded.
struct Fragment {
    fields: Vec<Field>,
    field_count: usize,
    height: usize,
}

struct Inliner<'a> {
    document: &'a Document,
    variables: HashMap<String, Arc<Value>>,
    /// `None` while the fragment is being built.
    fragments: HashMap<String, Option<Rc<Fragment>>>,
    names: HashSet<Arc<str>>,
    field_count: usize,
    copies: usize,
    deepest: usize,
    /// Of the literals built so far, with the variables copied into them.
    weight: Weight,
    heap_bytes: usize,
}

impl Inliner<'_> {
    fn select(
        &mut self,
        set: Option<cst::SelectionSet>,
        on: Option<&Arc<str>>,
        depth: usize,
        into: &mut Vec<Field>,
    ) -> Result<(), Error> {
        for selection in selections(set) {
            self.reach(depth, 0)?;
            match selection {
                cst::Selection::Field(field) => into.push(self.field(&field, on, depth)?),
                cst::Selection::InlineFragment(fragment) => {
                    let own = self.type_name(fragment.type_condition());
                    self.select(fragment.selection_set(), own.as_ref().or(on), depth + 1, into)?;
                }
                cst::Selection::FragmentSpread(spread) => {
                    if let Some(fragment) = self.fragment(fragment_name(spread.fragment_name()), depth)? {
                        // A fragment that only spreads another adds no field to the operation, yet holds a copy.
                        self.copies += fragment.fields.len();
                        within(self.copies, MAX_VALUES, "fields copied out of fragments")?;
                        into.extend_from_slice(&fragment.fields);
                    }
                }
            }
        }
        Ok(())
    }

    fn reach(&mut self, depth: usize, more_fields: usize) -> Result<(), Error> {
        self.deepest = self.deepest.max(depth);
        self.field_count += more_fields;
        within(depth, MAX_DEPTH, "levels of nesting")?;
        within(self.field_count, MAX_FIELDS, "fields, with fragments inlined")
    }

    fn field(&mut self, field: &cst::Field, on: Option<&Arc<str>>, depth: usize) -> Result<Field, Error> {
        self.reach(depth, 1)?;
        let alias = field.alias().map(|alias| self.intern(alias.name()));
        let arguments = self.arguments(field)?;
        let mut children = Vec::new();
        self.select(field.selection_set(), on, depth + 1, &mut children)?;
        let details = (alias.is_some() || !arguments.is_empty() || !children.is_empty()).then(|| {
            self.heap_bytes += size_of::<Details>() + 2 * ALLOCATION_BYTES;
            self.heap_bytes += size_of_val(&*arguments) + size_of_val(children.as_slice());
            Arc::new(Details { alias, arguments, children: children.into() })
        });
        Ok(Field { name: self.intern(field.name()), type_condition: on.cloned(), details })
    }

    /// `None` for an unknown fragment, which is the server's to report.
    fn fragment(&mut self, name: String, depth: usize) -> Result<Option<Rc<Fragment>>, Error> {
        let Some(definition) = self.document.fragments.get(&name) else { return Ok(None) };
        if let Some(known) = self.fragments.get(&name).cloned() {
            let fragment = known.ok_or_else(|| Error::invalid(format!("fragment `{name:.100}` spreads itself")))?;
            self.reach(depth + fragment.height, fragment.field_count)?;
            return Ok(Some(fragment));
        }
        self.fragments.insert(name.clone(), None);
        let (count_before, deepest_before) = (self.field_count, std::mem::replace(&mut self.deepest, depth));
        let on = self.type_name(definition.type_condition());
        let mut fields = Vec::new();
        self.select(definition.selection_set(), on.as_ref(), depth + 1, &mut fields)?;
        let (field_count, height) = (self.field_count - count_before, self.deepest - depth);
        self.deepest = self.deepest.max(deepest_before);
        let fragment = Some(Rc::new(Fragment { fields, field_count, height }));
        self.fragments.insert(name, fragment.clone());
        Ok(fragment)
    }

    fn arguments(&mut self, field: &cst::Field) -> Result<Box<[Argument]>, Error> {
        let mut arguments = Vec::new();
        for argument in field.arguments().into_iter().flat_map(|list| list.arguments()) {
            let value = match argument.value() {
                Some(cst::Value::Variable(variable)) => self.variables.get(&text(variable.name())).cloned(),
                literal => self.value(literal)?.map(Arc::new),
            };
            arguments.extend(value.map(|value| (self.intern(argument.name()), value)));
        }
        Ok(arguments.into())
    }

    /// `None` for a variable with neither value nor default.
    fn value(&mut self, value: Option<cst::Value>) -> Result<Option<Value>, Error> {
        let value = match value {
            None => return Ok(None),
            Some(cst::Value::ListValue(list)) => {
                let items = list.values().map(|item| self.value(Some(item)).map(Option::unwrap_or_default));
                return items.collect::<Result<_, _>>().map(Some);
            }
            Some(cst::Value::ObjectValue(object)) => {
                let mut members = Map::new();
                for member in object.object_fields() {
                    members.extend(self.value(member.value())?.map(|value| (text(member.name()), value)));
                }
                return Ok(Some(members.into()));
            }
            Some(cst::Value::Variable(variable)) => match self.variables.get(&text(variable.name())) {
                Some(value) => Value::clone(value),
                None => return Ok(None),
            },
            Some(cst::Value::StringValue(string)) => String::from(string).into(),
            Some(scalar) => {
                // Numbers, booleans and null are written as in JSON; what remains is an enum value.
                let word = tokens(scalar.syntax()).next().map(|token| token.text().to_owned()).unwrap_or_default();
                serde_json::from_str(&word).unwrap_or(Value::String(word))
            }
        };
        self.weight.add(&value);
        within(self.weight.values, MAX_VALUES, "values in arguments")?;
        within(self.weight.text_bytes, MAX_BODY_BYTES, "bytes in arguments")?;
        Ok(Some(value))
    }

    fn type_name(&mut self, condition: Option<cst::TypeCondition>) -> Option<Arc<str>> {
        Some(self.intern(condition?.named_type()?.name()))
    }

    fn intern(&mut self, name: Option<cst::Name>) -> Arc<str> {
        let name = text(name);
        self.names.get(name.as_str()).cloned().unwrap_or_else(|| {
            self.heap_bytes += name.len() + ALLOCATION_BYTES;
            let name = Arc::<str>::from(name);
            self.names.insert(name.clone());
            name
        })
    }
}
