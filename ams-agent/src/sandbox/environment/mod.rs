//! What an attempt finds around it: files, a home directory and variables.

mod draft;
mod explain;
mod git;
mod guard;
mod home;
mod in_place;
mod layout;
mod passwd;
mod places;
mod planned;
mod toolchains;
mod tools;
mod variables;

pub use explain::{FileAnswer, Files};
pub use planned::Environment;
