//! What an attempt finds around it: files, a home directory and variables.

mod agents;
mod builder;
mod caches;
mod copies;
mod explain;
mod git;
mod guard;
mod home;
mod in_place;
mod installs;
mod layout;
mod passwd;
mod places;
mod planned;
mod sqlite;
mod toolchains;
mod tools;
mod variables;

pub use explain::{FileAnswer, Files};
pub use planned::Environment;
