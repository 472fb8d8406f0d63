#![doc = include_str!("../README.md")]

pub mod conformance;
pub mod github;
mod odd;
#[doc(hidden)]
pub mod recorded;
mod simulator;

pub use odd::OddInputs;
pub use simulator::{Answer, Call, FixedWindow, Gate, PageOf, Received, Server, Service, Simulator, Totals};
