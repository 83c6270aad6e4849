//! What confines an attempt besides its filter: a private view of the files where a mount namespace
//! can be had, no capabilities, Landlock and seccomp. The supervisor plans it, and init applies it.

pub mod access;
pub mod apparmor;
mod helper;
mod landlock;
mod mount;
mod plan;
mod scheduling;
mod seccomp;
pub mod stand_in;
mod view;
mod weakness;

pub use helper::Helper;
pub use landlock::Abi;
pub use mount::unshare;
pub use plan::Plan;
pub use weakness::Weakness;
