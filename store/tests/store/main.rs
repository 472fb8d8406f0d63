//! One suite for every store, and the tests of SQLite's file.
#![allow(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing)]

use std::sync::Arc;

use forgegate_core::Clock;
use forgegate_store::{Sqlite, Store};

/// Runs each `async fn NAME(database: Database)` of a module on every kind of store.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                super::$test(crate::Database::sqlite()).await;
            })*
        }
    };
}

mod event;
mod file;
mod job;
mod queue;
mod snapshot;

/// An empty database. It runs on its own clock, so tests use durations of zero or of hours.
struct Database(tempfile::TempDir);

impl Database {
    fn sqlite() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A new connection, as another process or a restart would make.
    async fn open(&self) -> Arc<dyn Store> {
        Arc::new(Sqlite::open(&self.0, Clock::system()).await.unwrap())
    }
}
