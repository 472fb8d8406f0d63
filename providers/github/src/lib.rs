#![doc = include_str!("../README.md")]

mod classify;
mod dialect;
mod learn;
mod limits;
mod plugin;
mod route;
mod site;
mod tags;

pub use plugin::GitHub;
