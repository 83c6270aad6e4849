//! The messages. The two ends may be of different releases, so these only ever gain variants.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::types::record::{Live, Record};

pub(super) const KEY: &str = "control-key";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Answered once the attempt is ending. It has ended when its lock is free.
    Stop,
    Status,
    /// Answered once the kernel and the gateway have the grants that the ledger has now.
    SyncGrants,
    Live,
    /// It has no [`Reply`]. The connection goes on with [`Joined`], in packets that can carry descriptors.
    Join(Joining),
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Joining {
    /// After `Ready`, the owner sends the command's three streams.
    Shell(Shell),
    Attach,
}

#[derive(Deserialize, Serialize)]
pub struct Shell {
    /// Empty for the user's shell.
    pub command: Vec<OsString>,
    /// Whether `command` has only arguments, for the fork's client.
    pub is_for_database: bool,
    pub needs_terminal: bool,
    /// The owner's `TERM`.
    pub term: Option<OsString>,
}

#[derive(Deserialize, Serialize)]
pub enum Joined {
    /// With a terminal's master, if one is needed.
    Ready,
    Ended(u8),
    /// With the exit code, if the command is at fault.
    Failed(String, Option<u8>),
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done,
    Status(Box<Record>),
    Failed(String),
    Live(Live),
}

#[derive(Deserialize, Serialize)]
pub(super) struct Message {
    pub key: String,
    pub order: Order,
}

/// By way of a descriptor, since a socket's path has 107 bytes at most.
pub(super) fn socket_in(directory: &File) -> PathBuf {
    format!("/proc/self/fd/{}/control", directory.as_raw_fd()).into()
}
