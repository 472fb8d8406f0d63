#![doc = include_str!("../README.md")]

mod columns;
mod error;
mod event;
mod job;
mod number;
#[cfg(feature = "postgres")]
mod postgres;
mod queue;
mod snapshot;
mod sqlite;

pub use error::{Result, StoreError, StoreErrorKind};
pub use event::{EventPage, EventSource, EventStore, NewEvent, RecordedEvent, Report, Retention};
pub use job::{Job, JobEnding, JobState, JobStore, NewJob, RecentRuns};
#[cfg(feature = "postgres")]
pub use postgres::{Imported, Postgres};
pub use queue::*;
pub use snapshot::SnapshotStore;
pub use sqlite::Sqlite;

/// A database that keeps every kind of state.
pub trait Store: EventStore + JobStore + QueueStore + SnapshotStore {}
