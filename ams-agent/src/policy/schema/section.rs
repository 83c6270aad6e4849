//! The keys that a repository's or a tenant's section may hold too.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::attempt::{Env, Files, Limits, Workspace};
use super::database::Database;
use super::rule::{Allowed, Denied};
use super::secret_ref::SecretRef;
use super::values::{GitRemote, HttpUrl, PathText, SecretHost, VariableName};
use crate::policy::layers::Located;
use crate::policy::presets::PresetName;

/// What can differ by repository and by tenant.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    /// In a repository's or tenant's section: false starts from nothing, without even the default rules.
    pub inherit: Option<bool>,
    pub network: Network,
    /// By variable name. The attempt sees a placeholder, and the gateway puts in the value.
    pub secrets: BTreeMap<VariableName, Located<Secret>>,
    pub env: Env,
    pub files: Files,
    pub limits: Limits,
    pub workspace: Workspace,
    pub database: Option<Located<Database>>,
}

impl Section {
    /// The secrets that name no place, and so are read from the variable of their own name.
    pub fn secrets_read_by_name(&self) -> impl Iterator<Item = String> {
        let secrets = self.secrets.iter();
        secrets
            .filter(|(_, secret)| secret.source().layer().is_none())
            .map(|(name, _)| name.0.clone())
    }

    pub fn secret_refs(&self) -> impl Iterator<Item = SecretRef<'_>> {
        let secrets = self.secrets.values().map(|secret| secret.source());
        secrets.chain(self.database.iter().flat_map(|keys| keys.secret_refs()))
    }
}

/// Where the attempt may connect.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    /// Rules that open a destination. Without a port: TCP 443 and 80.
    pub allow: Vec<Located<Allowed>>,
    /// Rules that close a destination, whatever allows it. Without a port: everything.
    pub deny: Vec<Located<Denied>>,
    /// Names from `ams presets`. `NAME:read` leaves out publishing and pushing.
    pub presets: Vec<PresetName>,
    /// Allow the mirrors of this machine's distribution. Default: true.
    pub os_packages: Option<bool>,
    /// Allow the host and port of the repository's origin; `read` allows fetching only. Default: true.
    pub git_remote: Option<GitRemote>,
    /// Keep only the listed ecosystems that the base commit uses.
    pub narrow_to_manifests: Option<bool>,
    /// Check the TLS name or HTTP host on ports 443 and 80. False goes by address only. Default: true.
    pub name_check: Option<bool>,
    /// The company's proxy. Default: the caller's proxy variables.
    pub proxy: Option<HttpUrl>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Secret {
    /// The caller's variable that holds the value. Default: the secret's own name.
    value_env: Option<Located<VariableName>>,
    /// The file that holds the value.
    value_file: Option<Located<PathText>>,
    /// The hosts that get the value. They must be allowed too.
    pub hosts: Vec<SecretHost>,
}

impl Secret {
    pub fn source(&self) -> SecretRef<'_> {
        SecretRef::new("value", &self.value_env, &self.value_file)
    }
}
