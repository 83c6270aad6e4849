//! The host agent, and wrappers for a caller that cannot be changed.

pub mod serve;
pub mod shim;
pub mod wrapper;
