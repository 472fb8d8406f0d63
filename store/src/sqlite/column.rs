//! How values that SQLite has no type for are kept.

use chrono::{DateTime, Utc};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, Type, ValueRef};
use rusqlite::{Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::columns::Columns;

/// A time, as milliseconds since 1970.
#[derive(Clone, Copy)]
pub(super) struct Millis(pub(super) DateTime<Utc>);

impl ToSql for Millis {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        self.0.timestamp_millis().to_sql(slot)
    }
}

impl FromSql for Millis {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let millis = value.as_i64()?;
        DateTime::from_timestamp_millis(millis).map(Self).ok_or(FromSqlError::OutOfRange(millis))
    }
}

/// Any value, as JSON text.
pub(super) struct Json<T>(pub(super) T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        serde_json::to_string(&self.0).map_err(unwritable)?.to_sql(slot)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

/// A variant with no fields, by the name that it has in JSON.
pub(super) struct Word<T>(pub(super) T);

impl<T: Serialize> ToSql for Word<T> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        serde_json::to_value(&self.0).and_then(serde_json::from_value::<String>).map_err(unwritable)?.to_sql(slot)
    }
}

impl<T: DeserializeOwned> FromSql for Word<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_value(value.as_str()?.into()).map(Self).map_err(FromSqlError::other)
    }
}

impl Columns for Row<'_> {
    type Error = rusqlite::Error;

    fn cell(&self, name: &str) -> rusqlite::Result<Value> {
        match self.get_ref(name)? {
            ValueRef::Integer(number) => Ok(number.into()),
            _ => self.get::<_, Option<String>>(name).map(Value::from),
        }
    }

    fn unreadable(name: &str, cause: serde_json::Error) -> rusqlite::Error {
        rusqlite::Error::FromSqlConversionFailure(0, Type::Text, format!("{name}: {cause}").into())
    }
}

fn unwritable(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(error.into())
}
