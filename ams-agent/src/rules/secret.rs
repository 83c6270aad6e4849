//! The hosts for which a secret is meant.

use super::host::HostName;
use super::rule::Rule;
use crate::types::secret::SecretSource;

/// A credential that the gateway puts in, while the attempt holds a placeholder.
#[derive(Clone, Debug, PartialEq)]
pub struct BrokeredSecret {
    /// The attempt's variable.
    pub name: String,
    pub source: SecretSource,
    pub hosts: Vec<Rule>,
}

impl BrokeredSecret {
    pub fn is_for(&self, name: &HostName, port: u16) -> bool {
        self.hosts.iter().any(|host| host.covers(name, port))
    }
}
