//! Why the gateway cannot start, or cannot take new rules.

use std::io;
use std::path::PathBuf;

use super::addresses::LearnError;
use super::inspect::IssueError;

#[derive(Debug, thiserror::Error)]
pub enum GatewayError {
    #[error("the gateway cannot listen on loopback: {0}")]
    Listen(io::Error),
    #[error("the gateway cannot read {0}")]
    System(io::Error),
    #[error(transparent)]
    Map(#[from] LearnError),
    #[error("network.proxy is not usable: write it as http://proxy.example.com:3128")]
    Proxy,
    #[error("the secret {0} cannot go in a header: remove its line breaks and control characters")]
    SecretUnfit(String),
    #[error("a secret's placeholder cannot be made: {0}")]
    Placeholder(io::Error),
    #[error("the attempt's certificate authority cannot be made: {0}")]
    Authority(#[from] rcgen::Error),
    #[error("the database fork cannot have a name: {0}")]
    Issue(#[from] IssueError),
    #[error("the attempt's CA certificate cannot be written to {}: {}", .0.display(), .1)]
    Trust(PathBuf, io::Error),
}

impl GatewayError {
    /// New rules found no room. Those that were taken away are gone all the same.
    pub fn is_full(&self) -> bool {
        matches!(self, Self::Map(LearnError::Full))
    }
}
