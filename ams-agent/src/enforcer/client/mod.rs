//! The caller's side of the enforcer. It needs no privileges.

mod connection;
mod filter;
pub mod link;

pub use connection::{Client, EventStream, Greeted, Kill, greet, receive};
pub use filter::{Filter, PrivateListener};
