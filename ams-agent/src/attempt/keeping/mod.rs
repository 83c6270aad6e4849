//! What an attempt leaves, from its first row to its merge: record, workspace, branch and evidence.
//!
//! Everything here blocks.

mod begin;
mod dossier;
mod finish;
mod output;
mod progress;
mod scratch;
mod summary;

pub use begin::{Kept, Paths, Plan, begin};
pub use dossier::{is_live, orphans};
pub use finish::{Ending, Finished};
pub use output::Output;
pub use progress::with_progress;
