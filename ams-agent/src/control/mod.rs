//! The control socket of a running attempt: one line of JSON each way, on a socket in the attempt's
//! private directory.
//!
//! Attempts have their owner's uid, and old kernels cannot close a socket's path to them. So a peer
//! inside any attempt's cgroup is refused, and every peer must repeat a key from that directory,
//! which no attempt can read. The key also covers a peer whose process cannot be seen.

mod client;
mod protocol;
mod server;

pub use client::{ANSWER_TIMEOUT, Pending, is_abandoned, send};
pub use protocol::{Joined, Joining, Order, Reply, Shell};
pub use server::serve;
