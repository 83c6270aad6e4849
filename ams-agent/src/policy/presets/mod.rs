//! Presets: named sets of hosts, variables and files, each for one tool.

mod agent_file;
mod apply;
mod home_file;
mod labels;
mod preset;
mod server;
mod setup;

pub use labels::Labels;
pub use preset::{PresetName, agents};
