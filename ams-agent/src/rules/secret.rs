//! The hosts for which a secret is meant.

use std::path::PathBuf;

use super::host::HostName;
use super::rule::Rule;
use crate::types::secret::{Secret, SecretSource};

/// Each with its value, which an optional one may lack.
pub type Secrets = Vec<(BrokeredSecret, Option<Secret>)>;

/// A credential that the gateway puts in, while the attempt holds a placeholder.
#[derive(Clone, Debug, PartialEq)]
pub struct BrokeredSecret {
    /// The attempt's variable.
    pub name: String,
    pub value: SecretValue,
    /// Whether an attempt starts even if there is no value.
    pub optional: bool,
    pub hosts: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SecretValue {
    At(SecretSource),
    /// One that an agent's settings hold, with their file.
    Found(PathBuf, Secret),
    /// A shell command that prints it.
    Command(String),
}

impl BrokeredSecret {
    pub fn is_for(&self, name: &HostName, port: u16) -> bool {
        self.hosts.iter().any(|host| host.covers(name, port))
    }
}
