//! All that ams keeps in the state directory, and the ledger.

pub mod events;
pub mod layout;
pub mod ledger;
pub mod manifest;
pub mod output;
