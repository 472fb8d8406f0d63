#![doc = include_str!("../README.md")]

mod builder;
mod config;
mod gate;
mod http;
mod plugins;
mod poll;
mod project;
pub mod protocol;
#[cfg(feature = "store")]
pub mod queue;
mod remote;
mod tokens;
mod upstream;

pub use builder::Builder;
pub use config::{Config, ProjectConfig, QueueConfig, UpstreamConfig};
pub use forgegate_cache::{
    ActorUsage, CacheOutcome, CallRecord, CooldownStatus, EndpointUsage, Engine, Ledger, QuotaManager, QuotaStatus,
    RepositoryMode, Savings, Settings, Tally, TtlCache, Usage,
};
pub use forgegate_core::provider::{Token, TokenSource};
pub use forgegate_core::*;
#[cfg(feature = "store")]
pub use forgegate_store as store;
pub use gate::Forgegate;
pub use http::HttpTransport;
pub use poll::{Pace, Poller, Tick, WatchEvent, watch};
pub use project::Project;
pub use upstream::Upstream;
