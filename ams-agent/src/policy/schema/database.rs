//! The `database` section.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::amounts::Span;
use super::secret_ref::SecretRef;
use super::values::{BaseDir, HttpUrl, Identifier, PathText, Text, VariableName};
use crate::policy::error::{Fault, Faults};
use crate::policy::layers::Located;
use crate::rules::Alias;
use crate::types::secret::SecretSource;
use crate::types::settings::{self, Masking, Mode, SchemaGate, VARIABLE_PARTS};

const HOUR: Duration = Duration::from_secs(3600);
const NEON_API: &str = "https://console.neon.tech/api/v2";
const CLOUDFLARE_API: &str = "https://api.cloudflare.com/client/v4";

/// The parent database, of which each attempt gets a fork.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Database {
    /// Default: neon with a project_id, sqlite with a path, else postgres.
    #[schemars(with = "Option<Provider>")]
    provider: Option<Located<Provider>>,
    /// local, postgres: the variable that holds the parent's URL.
    url_env: Option<Located<VariableName>>,
    url_file: Option<Located<PathText>>,
    /// local, postgres: the variable that holds a URL past the pooler, if the first leads to one.
    direct_url_env: Option<Located<VariableName>>,
    direct_url_file: Option<Located<PathText>>,
    /// local, postgres: how long a snapshot of the parent is reused. Default: 24h.
    snapshot_max_age: Option<Span>,
    /// local: let clients be superusers, who could forge the review.
    superuser: Option<Located<bool>>,
    /// sqlite: the database's file, relative to the repository or absolute.
    path: Option<Located<PathText>>,
    /// neon: the project.
    project_id: Option<Located<Identifier>>,
    /// neon: the parent's name or id. Default: the project's default branch.
    parent_branch: Option<Located<Text>>,
    /// neon: the variable that holds the API key. Default: NEON_API_KEY.
    api_key_env: Option<Located<VariableName>>,
    api_key_file: Option<Located<PathText>>,
    api_url: Option<HttpUrl>,
    /// neon: the database, if the parent has several.
    name: Option<Text>,
    /// local, neon: the role that DATABASE_URL names.
    role: Option<Text>,
    /// When Neon, or any `ams gc`, deletes a fork that was left behind. For neon, at most 30d.
    expires_after: Option<Located<Span>>,
    /// Default: fork.
    mode: Option<Mode>,
    /// What a merge does about schema changes. Default: review.
    schema_changes: Option<SchemaGate>,
    /// Keep the fork until the attempt is merged or discarded.
    keep_until_merge: Option<bool>,
    /// How long to wait for a fork to answer. Default: 60s.
    ready_timeout: Option<Span>,
    /// The parent's other names, each HOST or HOST:PORT, to keep closed.
    aliases: Vec<Located<Text>>,
    hyperdrive: Option<Located<Hyperdrive>>,
    /// More variables that lead to the fork. Each value may hold {url}, {host}, {port}, {name}, {user} and {password}.
    variables: BTreeMap<VariableName, Located<Text>>,
    /// A command that applies the migrations. A merge first rehearses it on a fresh fork.
    migrate: Option<Text>,
    /// For each SCHEMA.TABLE.COLUMN, an SQL expression that replaces its values.
    mask: BTreeMap<String, Located<Text>>,
    /// Tables that the fork has without their rows; "*" for all.
    empty: Vec<Located<Text>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Provider {
    Local,
    Postgres,
    Neon,
    Sqlite,
    /// No database, whatever an earlier section says.
    None,
}

/// Gives the fork to a Cloudflare Worker.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Hyperdrive {
    /// Default: HYPERDRIVE.
    binding: Option<VariableName>,
    /// With a token, each fork also gets a Hyperdrive configuration in this account.
    account_id: Option<Identifier>,
    api_token_env: Option<Located<VariableName>>,
    api_token_file: Option<Located<PathText>>,
    api_url: Option<HttpUrl>,
}

impl Database {
    fn url(&self) -> SecretRef<'_> {
        SecretRef::new("url", &self.url_env, &self.url_file)
    }

    fn direct_url(&self) -> SecretRef<'_> {
        SecretRef::new("direct_url", &self.direct_url_env, &self.direct_url_file)
    }

    fn api_key(&self) -> SecretRef<'_> {
        SecretRef::new("api_key", &self.api_key_env, &self.api_key_file)
    }

    pub fn secret_refs(&self) -> impl Iterator<Item = SecretRef<'_>> {
        let token = self.hyperdrive.iter().map(|h| h.api_token());
        [self.url(), self.direct_url(), self.api_key()]
            .into_iter()
            .chain(token)
    }

    /// `line` is the section's own. `None` without a provider, and after a fault.
    pub fn resolve(
        &self,
        base: &BaseDir,
        line: usize,
        faults: &mut Faults,
    ) -> Option<settings::Database> {
        let project_layer = self.project_id.as_ref().map(|id| id.layer);
        let path_layer = self.path.as_ref().map(|path| path.layer);
        let stated = self.provider.as_ref();
        let implied = match stated.map(|provider| provider.value) {
            _ if path_layer > project_layer.max(self.url().layer()) => Provider::Sqlite,
            _ if project_layer > self.url().layer() => Provider::Neon,
            // It must not turn into one that writes to the parent's server.
            Some(Provider::Local) => Provider::Local,
            _ => Provider::Postgres,
        };
        // An earlier layer's provider would pick that layer's parent over this one's.
        let parent_layer = project_layer.max(self.url().layer()).max(path_layer);
        let stated = stated.filter(|provider| Some(provider.layer) >= parent_layer);
        let provider = match stated.map_or(implied, |provider| provider.value) {
            Provider::None => return None,
            Provider::Postgres => self.postgres(base, line).map(settings::Provider::Postgres),
            Provider::Neon => self.neon(base, line).map(settings::Provider::Neon),
            Provider::Local => self.local(base, line).map(settings::Provider::Local),
            Provider::Sqlite => self.sqlite(line).map(settings::Provider::Sqlite),
        };
        let provider = faults.keep(provider);
        if let Some(provider) = &provider {
            self.check_keys_of(provider, parent_layer, faults);
        }
        let hyperdrive = self.hyperdrive.as_ref().map(|h| h.resolve(base, h.line));
        let hyperdrive = faults.keep(hyperdrive.transpose());
        let mut aliases = Vec::new();
        for alias in &self.aliases {
            let checked = Alias::from_str(&alias.0).map_err(|error| alias.fault(error));
            aliases.push(faults.keep(checked).map(|_| alias.trimmed()));
        }
        let mut variables = BTreeMap::new();
        for (name, template) in &self.variables {
            let rest = VARIABLE_PARTS
                .iter()
                .fold(template.0.clone(), |text, part| text.replace(part, ""));
            let mut braced = rest
                .split('{')
                .skip(1)
                .filter_map(|tail| Some(tail.split_once('}')?.0));
            if let Some(word) =
                braced.find(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic()))
            {
                faults.push(template.fault(format!(
                    "{{{word}}} is not known: use {}",
                    VARIABLE_PARTS.join(", ")
                )));
            }
            variables.insert(name.0.clone(), template.0.clone());
        }
        Some(settings::Database {
            variables,
            migrate: self.migrate.as_ref().map(Text::trimmed),
            masking: self.masking(faults),
            proxy: None,
            provider: provider?,
            mode: self.mode.unwrap_or_default(),
            schema_changes: self.schema_changes.unwrap_or_default(),
            keep_until_merge: self.keep_until_merge.unwrap_or(false),
            hyperdrive: hyperdrive?,
            ready_timeout: self.ready_timeout.map_or(HOUR / 60, |span| span.0),
            aliases: aliases.into_iter().collect::<Option<_>>()?,
        })
    }

    fn check_keys_of(
        &self,
        provider: &settings::Provider,
        parent_layer: Option<usize>,
        faults: &mut Faults,
    ) {
        let superuser = self
            .superuser
            .as_ref()
            .filter(|key| key.value && Some(key.layer) >= parent_layer);
        if let Some(key) = superuser.filter(|_| !matches!(provider, settings::Provider::Local(_))) {
            faults.push(key.fault(
                "only a server of the attempt's own can have a superuser: use `provider: local`",
            ));
        }
        if let Some(key) = self
            .hyperdrive
            .as_ref()
            .filter(|key| key.account_id.is_some() && provider.is_on_disk())
        {
            faults.push(key.fault("Cloudflare cannot reach a fork on this machine: leave out account_id, or use another provider"));
        }
    }

    fn masking(&self, faults: &mut Faults) -> Masking {
        let mut masking = Masking::default();
        for (column, expression) in &self.mask {
            if !column.contains('.') || expression.trimmed().is_empty() {
                faults.push(expression.fault(format!(
                    "{column:?} is no mask: write TABLE.COLUMN or SCHEMA.TABLE.COLUMN, and an SQL expression such as \"NULL\" or \"'hidden'\""
                )));
            }
            masking.mask.insert(column.clone(), expression.trimmed());
        }
        masking
            .empty
            .extend(self.empty.iter().map(|table| table.trimmed()));
        masking.empty.sort();
        masking.empty.dedup();
        masking
    }

    fn local(&self, base: &BaseDir, line: usize) -> Result<settings::Local, Fault> {
        Ok(settings::Local {
            parent: self.postgres(base, line)?,
            role: self.role.as_ref().map(Text::trimmed),
            superuser: self.superuser.as_ref().is_some_and(|key| key.value),
        })
    }

    fn sqlite(&self, line: usize) -> Result<settings::Sqlite, Fault> {
        let path = self
            .path
            .as_ref()
            .ok_or(Fault::at(line, "provider sqlite needs a path: add it"))?;
        match path.0.file_name() {
            _ if self.mode == Some(Mode::ReadOnly) => Err(path.fault("a SQLite fork cannot be read-only: leave out `mode`, since the real file is safe either way")),
            Some(_) => Ok(settings::Sqlite { path: path.0.clone() }),
            None => Err(path.fault("this names no file: give the database's own path")),
        }
    }

    fn postgres(&self, base: &BaseDir, line: usize) -> Result<settings::Postgres, Fault> {
        // An earlier layer's direct URL leads to that layer's parent, not to this one.
        let is_current = self.direct_url().layer() >= self.url().layer();
        Ok(settings::Postgres {
            url: self.url().required(base, line)?,
            direct_url: self.direct_url().source(base)?.filter(|_| is_current),
            snapshot_max_age: self.snapshot_max_age.map_or(24 * HOUR, |span| span.0),
            expires_after: self.expires_after.as_ref().map(|expiry| expiry.0),
        })
    }

    fn neon(&self, base: &BaseDir, line: usize) -> Result<settings::Neon, Fault> {
        let Some(project) = &self.project_id else {
            return Err(Fault::at(line, "provider neon needs a project_id: add it"));
        };
        let expiry = self.expires_after.as_ref();
        if let Some(expiry) = expiry.filter(|expiry| expiry.0 > 30 * 24 * HOUR) {
            return Err(expiry.fault("Neon keeps an expiring branch for 30d at most: lower this"));
        }
        let default_key = || SecretSource::Env("NEON_API_KEY".to_owned());
        Ok(settings::Neon {
            project_id: project.0.to_lowercase(),
            parent_branch: self.parent_branch.as_deref().map(Text::trimmed),
            api_key: self.api_key().source(base)?.unwrap_or_else(default_key),
            api_url: self.api_url.as_ref().map_or(NEON_API, |url| &url.0).into(),
            database: self.name.as_ref().map(Text::trimmed),
            role: self.role.as_ref().map(Text::trimmed),
            expires_after: expiry.map(|expiry| expiry.0),
        })
    }
}

/// The variable that holds the provider's API key, which may be a default that no key names.
pub fn key_variable(database: &settings::Database) -> Option<String> {
    match &database.provider {
        settings::Provider::Neon(settings::Neon {
            api_key: SecretSource::Env(name),
            ..
        }) => Some(name.clone()),
        _ => None,
    }
}

/// Whether protecting and sweeping the one does all that the other needs.
pub fn same_parent(a: &settings::Database, b: &settings::Database) -> bool {
    a.provider == b.provider && a.aliases == b.aliases && a.hyperdrive == b.hyperdrive
}

impl Hyperdrive {
    fn api_token(&self) -> SecretRef<'_> {
        SecretRef::new("api_token", &self.api_token_env, &self.api_token_file)
    }

    fn resolve(&self, base: &BaseDir, line: usize) -> Result<settings::Hyperdrive, Fault> {
        let api_url = self.api_url.as_ref().map_or(CLOUDFLARE_API, |url| &url.0);
        let account = match (&self.account_id, self.api_token().layer()) {
            (None, None) => None,
            (None, Some(_)) => {
                return Err(Fault::at(line, "an API token needs its account_id: add it"));
            }
            (Some(account), _) => Some(settings::Cloudflare {
                account_id: account.0.clone(),
                api_token: self.api_token().required(base, line)?,
                api_url: api_url.to_owned(),
            }),
        };
        let binding = self.binding.as_ref().map_or("HYPERDRIVE", |name| &name.0);
        let binding = binding.to_owned();
        Ok(settings::Hyperdrive { binding, account })
    }
}
