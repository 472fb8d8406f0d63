//! `Connection` over a scripted transport.

#![expect(clippy::unwrap_used, reason = "a helper fails its test by panicking")]

mod errors;
mod paging;
mod script;
mod tokens;
