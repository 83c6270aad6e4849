//! What the child does to itself before exec: a private view of the files where a mount namespace
//! can be had, no capabilities, Landlock and seccomp.
//!
//! Everything is planned in the parent. The child only makes system calls, since the parent has
//! threads, whose locks the child's copy of memory would hold for ever.

pub mod access;
mod child;
mod landlock;
mod seccomp;
mod spawn;
mod view;

pub use landlock::Abi;
pub use spawn::{Confinement, Launch, StartError, raise_own_file_limit};
