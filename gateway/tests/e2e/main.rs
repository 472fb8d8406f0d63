//! The `forgegate` binary, driven from outside against simulated providers on loopback.

// Helpers outside `#[test]` functions also fail by panicking.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod clients;
mod crash;
mod dashboard;
mod faults;
mod forge;
mod gh;
mod gitea;
mod gitlab;
mod harness;
mod hooked;
mod library;
mod lifecycle;
mod linear;
mod proxy;
mod pulls;
mod queue;
mod reports;
mod run;
mod scripted;
mod socket;
mod triggers;
mod webhooks;
