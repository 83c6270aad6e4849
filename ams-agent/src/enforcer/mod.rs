//! All that runs as root, and the protocol to it.
//!
//! The enforcer can only restrict a child of its caller. It reads no policy, repository or secret.
//! `client` and `link` are the caller's side, and need no privileges.

mod bpf;
mod caller;
mod cgroup;
pub mod client;
mod cut;
mod events;
mod filter;
pub mod limits;
pub mod link;
mod loader;
pub mod protocol;
pub mod serve;
mod session;

pub use cgroup::{is_inside_attempt, is_surely_gone};
