//! The `server` section.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Section;
use super::secret_ref::SecretRef;
use super::values::{BaseDir, HttpUrl, Identifier, PathText, VariableName};
use crate::policy::error::Faults;
use crate::policy::layers::Located;
use crate::types::settings;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// Refuse a caller's own execution_path. Default: true.
    production_mode: Option<bool>,
    /// Where the API's workspaces lie.
    workspace_root: Option<PathText>,
    /// Who may use the enforcer's socket: a group's name or number.
    socket_group: Option<Identifier>,
    /// Whom the API and its attempts run as: a user's name or number.
    user: Option<Identifier>,
    /// The API's certificate chain, in PEM.
    tls_cert: Option<Located<PathText>>,
    /// The API's private key, in PEM.
    tls_key: Option<Located<PathText>>,
    /// Where other servers that share the ledger reach this one.
    url: Option<HttpUrl>,
    /// The API's callers, by name.
    pub tenants: BTreeMap<Identifier, Located<Tenant>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tenant {
    /// The variable that holds the tenant's bearer token.
    token_env: Option<Located<VariableName>>,
    token_file: Option<Located<PathText>>,
    /// The repositories that the tenant may name.
    repos: BTreeMap<Identifier, PathText>,
    /// How many of the tenant's attempts may run at once.
    concurrent_attempts: Option<NonZeroU32>,
    /// How many requests each server takes from the tenant in a minute. Default: any number.
    requests_per_minute: Option<NonZeroU32>,
    /// How many runs the tenant may make in 30 days, for which evidence is kept. Default: any number.
    stored_runs: Option<NonZeroU32>,
    /// Applies to this tenant's attempts, after the repository's section.
    pub policy: Section,
}

impl Tenant {
    pub fn token(&self) -> SecretRef<'_> {
        SecretRef::new("token", &self.token_env, &self.token_file)
    }
}

impl Server {
    pub fn resolve(&self, base: &BaseDir, faults: &mut Faults) -> settings::Server {
        let tls = match (&self.tls_cert, &self.tls_key) {
            (None, None) => None,
            (Some(cert), Some(key)) => Some(settings::Tls {
                cert: base.join(&cert.0),
                key: base.join(&key.0),
            }),
            (Some(one), None) | (None, Some(one)) => {
                faults.push(one.fault("tls_cert and tls_key go together: add the other"));
                None
            }
        };
        let mut tenants = BTreeMap::new();
        for (name, tenant) in &self.tenants {
            let Some(token) = faults.keep(tenant.token().required(base, tenant.line)) else {
                continue;
            };
            let repos = tenant.repos.iter();
            let repos = repos.map(|(name, path)| (name.0.clone(), base.join(&path.0)));
            let resolved = settings::Tenant {
                token,
                repos: repos.collect(),
                concurrent_attempts: tenant.concurrent_attempts,
                requests_per_minute: tenant.requests_per_minute,
                stored_runs: tenant.stored_runs,
            };
            tenants.insert(name.0.clone(), resolved);
        }
        settings::Server {
            production_mode: self.production_mode.unwrap_or(true),
            workspace_root: self.workspace_root.as_ref().map(|root| base.join(&root.0)),
            socket_group: self.socket_group.as_ref().map(|group| group.0.clone()),
            user: self.user.as_ref().map(|user| user.0.clone()),
            tls,
            url: self.url.as_ref().map(|url| url.0.clone()),
            tenants,
        }
    }
}
