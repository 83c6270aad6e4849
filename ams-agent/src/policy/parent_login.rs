//! Finds the caller's variables that hold a login to a parent database, whatever they are called.

use super::Effective;
use crate::postgres::Url;
use crate::types::secret::Secret;
use crate::types::settings::{Database, Provider};

fn holds_login(database: &Database, name: &str, value: &str) -> bool {
    let url = || {
        Url::parse(&Secret::new(value.to_owned()))
            .ok()
            .filter(|url| url.password.is_some())
    };
    let Provider::Postgres(postgres) = &database.provider else {
        return url().is_some_and(|url| url.host.ends_with(".neon.tech"));
    };
    // A URL that cannot be read is an error once the fork is made.
    let sources = [&postgres.url].into_iter().chain(&postgres.direct_url);
    let mut parents = sources.filter_map(|source| Url::parse(&source.read().ok()?).ok());
    parents.any(|parent| {
        let Some(password) = parent.password.as_ref().map(Secret::expose) else {
            return false;
        };
        // A development server's password is often a common word, so it does not count alone.
        url().is_some_and(|url| url.password == parent.password)
            || value.contains(password) && value.contains(&parent.host)
            || value == password && name.to_uppercase().contains("PASS")
    })
}

impl Effective {
    /// Call it after the digest is made, which must not depend on the caller's variables.
    pub(super) fn withhold_parent_logins(&mut self) {
        let databases = Vec::from_iter(self.database.iter().chain(&self.other_databases));
        let is_login = |name: &&String| {
            let value = super::caller::variable(name);
            value.is_some_and(|value| {
                databases
                    .iter()
                    .any(|database| holds_login(database, name, &value))
            })
        };
        for name in self.env.pass.iter().filter(is_login) {
            self.secret_variables.insert(name.clone());
            self.notices.push(format!(
                "{name} holds the parent database's password, so it is not passed: `database.variables` gives it the fork's URL"
            ));
        }
    }
}
