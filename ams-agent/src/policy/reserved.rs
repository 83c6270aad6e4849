//! The variables that a tenant may not set.

use super::effective::Effective;
use crate::profiles::{self, BUNDLE, EXTRA};

const OWN: [&str; 4] = ["HOME", "PATH", "PWD", "TMPDIR"];
const OF_FORK: [&str; 10] = [
    "DATABASE_URL",
    "DIRECT_URL",
    "SHADOW_DATABASE_URL",
    "PGHOST",
    "PGPORT",
    "PGUSER",
    "PGPASSWORD",
    "PGDATABASE",
    "PGSSLMODE",
    "PGOPTIONS",
];

impl Effective {
    /// Whether it is a secret's, or one that ams or the operator sets.
    pub fn reserves(&self, name: &str) -> bool {
        let leads_to_fork = self.database.as_ref().is_some_and(|database| {
            OF_FORK.contains(&name)
                || database.variables.contains_key(name)
                || name.contains("_HYPERDRIVE_LOCAL_CONNECTION_STRING_")
        });
        name.starts_with("AMS_")
            || name.starts_with("GIT_CONFIG")
            || OWN.contains(&name)
            || leads_to_fork
            || self.secret_variables.contains(name)
            || self.env.set.contains_key(name)
            || self.env.pass.contains(name)
            || [BUNDLE, EXTRA]
                .into_iter()
                .flat_map(profiles::trust_variables)
                .any(|own| own == name)
    }
}
