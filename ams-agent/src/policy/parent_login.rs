//! Finds the caller's variables that hold a login to a parent database, whatever they are called.

use percent_encoding::percent_decode_str;

use super::Effective;
use crate::postgres::Url;
use crate::types::secret::Secret;
use crate::types::settings::Provider;
use crate::util::credentials::has_login;

/// In any form of URL or connection string.
fn holds_login(parents: &[Url], has_neon: bool, name: &str, value: &str) -> bool {
    let text = format!("{value} {}", percent_decode_str(value).decode_utf8_lossy())
        .replace(['\'', '"'], "")
        .to_lowercase();
    let is_neons =
        || text.contains(".neon.tech") && (has_login(value) || text.contains("password="));
    let is_its = |parent: &Url| {
        let Some(password) = parent.password.as_ref().map(Secret::expose) else {
            return false;
        };
        let spelled = password.replace(['\'', '"'], "").to_lowercase();
        // Development servers share such a password, so there it takes the host too.
        let is_common = [&*parent.user, "postgres", "password"].contains(&password);
        let is_spelled = [format!(":{spelled}@"), format!("password={spelled}")]
            .iter()
            .any(|form| text.contains(form));
        match is_common {
            true => is_spelled && text.contains(&parent.host.to_lowercase()),
            false => is_spelled || value == password && name.to_uppercase().contains("PASS"),
        }
    };
    has_neon && is_neons() || parents.iter().any(is_its)
}

impl Effective {
    /// Call it after the digest is made, which must not depend on the caller's variables.
    pub(super) fn withhold_parent_logins(&mut self) {
        let (mut parents, mut has_neon) = (Vec::new(), false);
        for database in self.database.iter().chain(&self.other_databases) {
            has_neon |= matches!(database.provider, Provider::Neon(_));
            // A URL that cannot be read is an error once the fork is made.
            parents.extend(
                database
                    .provider
                    .urls()
                    .filter_map(|source| Url::parse(&source.read().ok()?).ok()),
            );
        }
        if parents.is_empty() && !has_neon {
            return;
        }
        let is_login = |name: &&String| {
            super::caller::variable(name)
                .is_some_and(|value| holds_login(&parents, has_neon, name, &value))
        };
        for name in self.env.pass.iter().filter(is_login) {
            self.secret_variables.insert(name.clone());
            self.notices.push(format!(
                "{name} holds the parent database's password, so it is not passed: `database.variables` gives it the fork's URL"
            ));
        }
    }
}
