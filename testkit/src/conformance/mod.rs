//! One suite of behaviour that every provider must show. It is unstable: any release may add cases.

mod fixture;

pub use fixture::{Capability, CheckSeed, Fixture, IssueSeed, LABELS, PullSeed, SeededPull, Site, ThreadSeed};
