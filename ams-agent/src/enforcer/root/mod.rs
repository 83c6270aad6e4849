//! All code that runs as root.

pub mod account;
pub mod agent;
mod bpf;
mod caller;
mod cgroup;
mod cut;
mod events;
pub mod identity;
pub mod limits;
mod loader;
mod programs;
pub mod serve;
mod session;
mod spare;
pub mod spawn;

pub use cgroup::{is_inside_attempt, is_surely_gone};
