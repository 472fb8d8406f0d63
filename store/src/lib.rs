#![doc = include_str!("../README.md")]

mod error;
mod snapshot;
mod sqlite;

pub use error::{Result, StoreError, StoreErrorKind};
pub use snapshot::SnapshotStore;
pub use sqlite::Sqlite;

/// A database that keeps every kind of state.
pub trait Store: SnapshotStore {}
