//! The one way to build a sandbox: for runs, merge checks and `ams doctor`. Start at `builder`.

mod builder;
mod confine;
pub mod dirs;
pub mod doctor;
mod environment;
mod guests;
mod helpers;
pub mod init;
mod logins;
mod network;
mod ports;
mod process;
mod recorder;
mod refusals;
pub mod script;
pub mod secrets;
pub mod terminal;

pub use builder::{Closed, Confined, Contents, Sandbox, shell, warn_of};
pub use environment::{Environment, FileAnswer, Files};
pub use guests::GuestHandle;
pub use helpers::Helpers;
pub use process::{Exit, FAILED, Watcher};
pub use recorder::{Recorder, ReportMode, SoFar};
