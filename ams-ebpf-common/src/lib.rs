//! Map keys, values and events of the kernel programs, and their verdict as a pure function.
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

mod address;
mod flow;
mod verdict;

pub use address::{Address, Endpoint, SCOPES, Scope, TCP, UDP};
pub use flow::{Config, Event, FlowKey, Origin, Process, Socket};
pub use verdict::{ANY_PORT, Action, MAX_ENTRIES, Query, RuleKey, Table, Verdict, verdict};
