//! The policy file's keys, as they are written. The comments on fields go into the JSON Schema.

mod amounts;
mod attempt;
mod database;
mod globals;
mod rule;
mod secret_ref;
mod section;
mod server;
mod values;

pub use amounts::Span;
pub use attempt::{Env, Files, Limits, Workspace};
pub use database::{Database, key_variable, same_parent};
pub use globals::{GLOBAL_KEYS, Globals, SECTION_KEYS, json_schema};
pub use section::{OnRefusal, PortMode, Section};
pub use values::{BaseDir, GitRemote, PathText, RepoKey, VariableName, instead_of_pattern};
