//! All that ams keeps in the state directory, and the ledger.

pub mod artifacts;
pub mod checkpoint;
pub mod dossier;
pub mod events;
mod frames;
pub mod layout;
pub mod ledger;
pub mod lock;
pub mod manifest;
pub mod manifest_file;
pub mod output;
pub mod transcript;
