//! The enforcer, which can only restrict a child of its caller. It reads no policy, repository or
//! secret.

pub mod client;
pub mod protocol;
pub mod root;
