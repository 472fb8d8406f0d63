//! What the runnable examples in `src/bin` share. See `README.md` for how to run them.

pub mod print;
pub mod simulated;
pub mod tickets;
