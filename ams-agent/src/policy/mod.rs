//! The operator's policy: find, parse and merge it.

mod agent;
pub mod caller;
mod checkout;
mod effective;
mod entry;
mod environment;
mod error;
pub mod extend;
mod file;
mod flags;
mod foreign;
mod hints;
mod layers;
mod load;
mod loopover;
mod merge;
mod mirrors;
mod network;
mod options;
mod origin;
mod presets;
mod registries;
mod remarks;
mod remote;
mod risk;
mod schema;
mod starter;
mod suggest;
#[cfg(test)]
mod tests;
mod tree;

pub use checkout::Checkout;
pub use effective::{Effective, Sourced};
pub use entry::Effect;
pub use environment::{Environment, Followed, Registry};
pub use error::{MAX_RULES, PolicyError, Problem};
pub use file::Policy;
pub use load::{add_grants, asker, labels, load, load_for, suggest};
pub use options::{Context, Options};
pub use origin::unused_origins;
pub use presets::{Labels, Login, PresetName, Presets, SetUp, resuming};
pub use remote::{Remote, SshAlias};
pub use risk::Risk;
pub use schema::{Env, Files, Limits, PortMode, Span, Workspace, json_schema};
pub use starter::{proposed_in, starter};
pub use suggest::Suggestion;
