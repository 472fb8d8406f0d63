#![doc = include_str!("../README.md")]

pub mod bitbucket;
pub mod conformance;
#[cfg(unix)]
pub mod gitea;
pub mod github;
pub mod gitlab;
pub mod jira;
pub mod linear;
mod loopback;
mod odd;
#[cfg(unix)]
pub mod postgres;
#[doc(hidden)]
pub mod recorded;
mod select;
mod simulator;

pub use loopback::LoopbackClient;
pub use odd::OddInputs;
pub use simulator::{Answer, Call, FixedWindow, Gate, PageOf, Received, Server, Service, Simulator, Totals};
