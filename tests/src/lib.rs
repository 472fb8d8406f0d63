//! What the tests and the benchmarks share.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "a broken test set-up should stop the run")]

pub mod fleet;
pub mod gh;
pub mod hooks;
pub mod memory;
