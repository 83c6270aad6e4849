//! The caller's side of the enforcer. It needs no privileges.

mod connection;
mod filter;
mod link;

pub use connection::{Cgroup, Client, EventStream, Kill, receive};
pub use filter::{Filter, PrivateListener};
pub use link::{Link, socket_path};
