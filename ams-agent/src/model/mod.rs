//! Plain types that every module may share.

pub mod event;
pub mod filter;
pub mod id;
pub mod record;
pub mod secret;
pub mod settings;
pub mod state;
pub mod step;
pub mod text;
