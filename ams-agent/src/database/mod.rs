//! The attempt's disposable fork of the database, and the gate that is its only way to it.

mod access;
mod deadline;
mod error;
pub mod fork;
pub mod gate;
mod http;
mod hyperdrive;
mod label;
mod lease;
mod neon;
mod privileges;
mod protect;
mod resource;
mod schema;
pub mod server;
mod sql;
mod sweep;
mod variables;

pub use access::ForkAccess;
pub use error::Error;
pub use label::Label;
pub use lease::{Lease, Save};
pub use protect::Protection;
