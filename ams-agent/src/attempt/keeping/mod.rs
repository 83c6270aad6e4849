//! What an attempt leaves, from its first row to its merge: record, workspace, branch and evidence.
//!
//! Everything here blocks.

mod begin;
mod dossier;
mod finish;
mod gates;
mod gc;
mod merge;
mod output;
mod past;
mod paths;
mod progress;
mod scratch;
mod summary;
mod verbs;

pub use begin::{Kept, Plan, begin};
pub use dossier::{is_live, orphans};
pub use finish::{Ending, Finished};
pub use merge::MergeOptions;
pub use output::Output;
pub use past::{Archive, FORK};
pub use paths::Paths;
pub use progress::with_progress;
pub use verbs::Latest;
