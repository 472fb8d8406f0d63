//! The fields that an operation asks for.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

/// A selected field, with fragments inlined and variables substituted.
///
/// Directives are not evaluated, and a field that is selected twice appears twice. `Debug` shows no argument values.
#[derive(Clone)]
pub struct Field {
    pub(crate) name: Arc<str>,
    pub(crate) type_condition: Option<Arc<str>>,
    /// `None` for a plain leaf, as most fields are. Shared by every spread of a fragment.
    pub(crate) details: Option<Arc<Details>>,
}

pub(crate) type Argument = (Arc<str>, Arc<Value>);

pub(crate) struct Details {
    pub(crate) alias: Option<Arc<str>>,
    pub(crate) arguments: Box<[Argument]>,
    pub(crate) children: Box<[Field]>,
}

impl Field {
    /// The field's name in the schema.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The field's key in the reply: its alias, or else its name.
    pub fn response_key(&self) -> &str {
        self.details.as_ref().and_then(|details| details.alias.as_deref()).unwrap_or(&self.name)
    }

    /// An argument's value. Enum values are strings; a variable with neither value nor default gives `None`.
    pub fn argument(&self, name: &str) -> Option<&Value> {
        self.arguments().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// The arguments that have a value, in the order written.
    pub fn arguments(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.details.iter().flat_map(|details| &details.arguments).map(|(name, value)| (&**name, &**value))
    }

    /// The fields selected directly under this one.
    pub fn children(&self) -> &[Field] {
        self.details.as_ref().map_or(&[], |details| &details.children)
    }

    /// The type named by the nearest enclosing fragment that names one, however many fields lie between.
    pub fn type_condition(&self) -> Option<&str> {
        self.type_condition.as_deref()
    }

    /// This field and all below it, depth first.
    pub fn descendants(&self) -> impl Iterator<Item = &Field> {
        depth_first(std::slice::from_ref(self))
    }
}

pub(crate) fn depth_first(fields: &[Field]) -> impl Iterator<Item = &Field> {
    let mut pending: Vec<&Field> = fields.iter().rev().collect();
    std::iter::from_fn(move || {
        let field = pending.pop()?;
        pending.extend(field.children().iter().rev());
        Some(field)
    })
}

impl fmt::Debug for Field {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Field")
            .field("name", &self.name)
            .field("arguments", &self.arguments().map(|(name, _)| name).collect::<Vec<_>>())
            .field("children", &self.children())
            .finish_non_exhaustive()
    }
}
