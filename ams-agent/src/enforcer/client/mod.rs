//! The caller's side of the enforcer. It needs no privileges.

mod connection;
mod filter;
mod link;

pub use connection::{Client, EventStream, Kill, OpenCgroup, receive};
pub use filter::{Filter, PrivateListener};
pub use link::{Link, socket_path};
