//! The `ams` binary. This library exists for its tests and fuzz targets; its API is not stable.
//!
//! Imports point one way: `cli` and `api` call `attempt`, `attempt` calls the rest, and the rest
//! share only the plain types of `model`, `rules` and `postgres`.
#![doc(hidden)]

pub mod api;
pub mod attempt;
pub mod cli;
pub mod confine;
pub mod database;
pub mod enforcer;
pub mod gateway;
pub mod ledger;
pub mod model;
pub mod policy;
pub mod postgres;
pub mod rules;
mod sys;
pub mod workspace;
