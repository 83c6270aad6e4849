//! Presets: named sets of hosts, variables and files, each for one tool.

mod agent_files;
mod apply;
mod catalog;
mod conflicts;
mod following;
mod home_file;
mod invocation;
mod labels;
mod login;
mod preset;
mod profile;
mod provider;
mod server;
mod session;
mod set_up;
mod sources;
mod tables;
mod withhold;

pub use catalog::{OWN_PRESETS, PresetName, Presets};
pub(super) use conflicts::conflicts;
pub(super) use invocation::Invocation;
pub use labels::Labels;
pub use login::Login;
pub use session::resuming;
pub use set_up::SetUp;
