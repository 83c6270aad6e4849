//! A sandbox's first process. It confines itself once, and every command is its clone, so they all
//! share one view, one `/tmp` and one Landlock domain.
//!
//! It is a fresh exec with no variables, and so holds no secret. Each command is made the
//! supervisor's own child, so exit statuses come from the kernel and not from init.

mod handle;
mod process;
mod protocol;

pub use handle::{Init, SpawnError};
pub use process::main;
pub use protocol::NAME;
