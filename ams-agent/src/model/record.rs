//! The record of an attempt. Its JSON is a public contract, and holds no host path or secret.

use serde::{Deserialize, Serialize};

use super::event::Protocol;

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Denied {
    pub host: String,
    pub port: Option<u16>,
    pub protocol: Protocol,
    pub reason: String,
    pub count: u64,
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct SchemaChange {
    pub object: String,
    pub change: String,
    pub destructive: bool,
}
