//! The `ams` binary. This library exists for its tests and fuzz targets; its API is not stable.
//!
//! docs/internals/architecture.md has a map of the modules.
#![doc(hidden)]

pub mod api;
pub mod approvals;
pub mod attempt;
pub mod cli;
pub mod control;
pub mod database;
pub mod enforcer;
pub mod gateway;
pub mod host;
pub mod policy;
pub mod postgres;
pub mod profiles;
pub mod report;
pub mod rules;
pub mod sandbox;
pub mod store;
pub mod types;
pub mod util;
pub mod workspace;
