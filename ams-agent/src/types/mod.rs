//! Plain types that every module may share.

pub mod event;
pub mod id;
pub mod record;
pub mod review;
pub mod secret;
pub mod settings;
pub mod title;
