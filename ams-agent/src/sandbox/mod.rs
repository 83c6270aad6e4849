//! The one way to build a sandbox: for runs, merge checks and `ams doctor`.

pub mod builder;
mod confine;
pub mod dirs;
pub mod doctor;
pub mod environment;
pub mod process;
pub mod scratch;
pub mod script;
pub mod terminal;
