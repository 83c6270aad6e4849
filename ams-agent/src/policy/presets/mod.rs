//! Presets: named sets of hosts, variables and files, each for one tool.

mod agent_files;
mod apply;
mod catalog;
mod following;
mod home_file;
mod labels;
mod login;
mod preset;
mod provider;
mod server;
mod session;
mod set_up;
mod sources;
mod tables;
mod withhold;

pub use catalog::{OWN_PRESETS, PresetName, Presets};
pub use labels::Labels;
pub use login::Login;
pub use session::resuming;
pub use set_up::SetUp;
