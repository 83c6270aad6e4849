//! The attempt's disposable fork of the database, and the gate that is its only way to it.

mod access;
pub mod cache;
mod context;
mod deadline;
mod dump;
mod error;
mod files;
pub mod fork;
pub mod gate;
pub mod helper;
mod http;
mod hyperdrive;
mod label;
mod lease;
mod local;
mod names;
mod neon;
mod privileges;
mod protect;
mod resource;
mod schema;
mod server;
mod snapshot;
mod sql;
pub mod sqlite;
mod sweep;
mod variables;

pub use access::ForkAccess;
pub use context::ForkContext;
pub use error::Error;
pub use files::ForkFiles;
pub use label::Label;
pub use lease::{Lease, Save};
pub use local::snapshots_in;
pub use protect::Protection;
pub use snapshot::{Omitted, Snapshot};
