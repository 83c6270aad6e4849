//! The operator's policy: find, parse and merge it.

mod apply;
pub mod caller;
mod checkout;
mod compose;
mod document;
mod effective;
mod error;
mod file;
mod load;
mod loopover;
mod mirrors;
mod network;
mod origin;
mod preset;
mod registries;
mod remote;
mod risk;
mod seed;
mod starter;
mod suggest;
#[cfg(test)]
mod tests;
mod yaml;

pub use checkout::Checkout;
pub use compose::{Context, Followed, Options, Surroundings};
pub use document::{Span, json_schema};
pub use effective::{Effect, Effective, Sourced};
pub use error::PolicyError;
pub use file::Policy;
pub use load::{add_grants, asker, load, load_for, suggest};
pub use network::MAX_RULES;
pub use preset::{Preset, PresetName, Registry};
pub use remote::Remote;
pub use risk::Risk;
pub use starter::starter;
pub use suggest::Suggestion;
