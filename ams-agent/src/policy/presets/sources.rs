//! Which server and which keys an agent would use outside. Only the caller's own variables and files
//! have a say, and never the repository's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustix::fs::{Access, access};
use serde::Deserialize;
use serde_json::Value;

use super::agent_files::AgentFiles;
use super::tables::value_at;
use crate::policy::caller::{in_home, variable};
use crate::profiles::Table;
use crate::rules::SecretValue;
use crate::types::secret::{Secret, SecretSource};
use crate::util::fs::resolved;

/// The keys that the gateway holds in the agent's place.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Credentials {
    pub servers: Vec<Server>,
    pub sources: Vec<Source>,
    /// The variables that send the agent where ams cannot follow, each with what to do.
    pub clouds: BTreeMap<String, String>,
}

/// One provider of models.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Server {
    /// What a host's `server`, and `{server}` in a source's keys, stand for.
    pub name: String,
    /// The variables that point the agent at another host than the preset's.
    pub endpoint: Vec<String>,
    /// For each of the attempt's variables, the caller's variables that may hold its value.
    pub variables: BTreeMap<String, Vec<String>>,
}

/// A file that sets the agent's server or keys. A later one wins.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Source {
    /// Absolute, or relative to the home.
    pub path: String,
    /// It is looked for in and above the checkout instead, where git usually ignores it. It chooses
    /// nothing, but keeps the agent from going elsewhere than it says.
    pub in_checkout: bool,
    /// The key of a table of variables, or `.` for the whole file.
    pub variables: Option<String>,
    /// Whether an exported variable wins over those.
    variables_yield: bool,
    /// The key that names the server.
    pub endpoint: Option<String>,
    /// For each variable, or for `*`, the key that counts if it is not set and there is no login.
    keys: BTreeMap<String, String>,
    /// Whether those count in any case.
    keys_win: bool,
    /// The key of a table with an entry for each server, also for those that the preset lacks.
    pub servers: Option<String>,
    /// The key of a command that prints the API key.
    pub helper: Option<String>,
    /// The key of the list of API keys that the user has approved, by their last 20 characters.
    pub approvals: Option<String>,
    /// Whether it has codex's `model_provider` and `model_providers`.
    pub providers: bool,
}

impl Source {
    /// Whether it is the machine's file, of which the attempt needs no copy.
    pub fn is_read_inside(&self) -> bool {
        self.path.starts_with('/')
    }

    pub fn key_of(&self, server: &Server, variable: &str) -> Option<String> {
        let any = self
            .keys
            .get("*")
            .filter(|_| server.variables.contains_key(variable));
        Some(server.fill(self.keys.get(variable).or(any)?))
    }

    pub fn provider_in<'a>(&self, table: &'a Table) -> Option<&'a str> {
        table
            .get("model_provider")?
            .as_str()
            .filter(|name| self.providers && *name != "openai")
    }

    fn variable_in(&self, table: &Table, name: &str) -> Option<Value> {
        value_at(table, &format!("{}/{name}", self.variables.as_ref()?))
    }

    fn endpoint_in(&self, table: &Table, server: &Server) -> Option<Value> {
        value_at(table, &server.fill(self.endpoint.as_ref()?))
    }
}

impl Server {
    pub fn fill(&self, way: &str) -> String {
        way.replace("{server}", &self.name)
    }
}

/// The caller's sources, as they are now.
pub(super) struct Sources<'a> {
    pub files: Vec<(&'a Source, PathBuf, Rc<Table>)>,
    pub in_checkout: Vec<(&'a Source, PathBuf, Table)>,
    /// Of a login, which a key in a file does not replace.
    has_login: bool,
}

/// A variable's value, and where it was found.
pub(super) struct Found {
    pub text: String,
    /// `None` for one that the attempt reads itself.
    pub secret: Option<SecretValue>,
}

impl<'a> Sources<'a> {
    /// The error names a file that could name another server.
    pub fn read(sources: &'a [Source], own: &AgentFiles, has_login: bool) -> Result<Self, String> {
        let (mut files, mut in_checkout) = (Vec::new(), Vec::new());
        for source in sources.iter().filter(|source| !source.in_checkout) {
            let mut path = own.find(&source.path);
            // Dotfiles may be the very repository that the attempt works on.
            let parts = Vec::from_iter(
                path.iter()
                    .flat_map(|path| [Some(&**path), own.profile_of(path)])
                    .flatten()
                    .map(Path::to_owned),
            );
            if parts.iter().any(|part| own.context.controls(part)) {
                for part in parts {
                    in_checkout.push((source, part.clone(), own.untrusted_table(&part)?));
                }
                path = None;
            }
            let table = path.as_deref().map(|path| own.table(path)).transpose()?;
            files.push((source, path.unwrap_or_default(), table.unwrap_or_default()));
        }
        // Agents look in the directory that they start in, and in those above it.
        let home = in_home("").map(|home| resolved(&home));
        let near = own
            .context
            .start
            .ancestors()
            .take_while(|above| Some(*above) != home.as_deref());
        let near = BTreeSet::from_iter(near.chain(own.context.paths.iter().map(|root| &**root)));
        for source in sources
            .iter()
            .filter(|source| source.in_checkout && own.is_caller)
        {
            for path in near
                .iter()
                .rev()
                .map(|directory| directory.join(&source.path))
            {
                // What the caller cannot read, its agent cannot either.
                if files.iter().all(|(_, own, _)| *own != path)
                    && access(&path, Access::READ_OK).is_ok()
                {
                    in_checkout.push((source, path.clone(), own.untrusted_table(&path)?));
                }
            }
        }
        Ok(Self {
            files,
            in_checkout,
            has_login,
        })
    }

    /// The `known` ones, and the others for which the caller names an address.
    pub fn servers(&self, known: &[Server]) -> Vec<Server> {
        let mut servers = known.to_vec();
        for (source, _, table) in &self.files {
            let entries = source
                .servers
                .as_ref()
                .and_then(|key| table.get(key)?.as_object());
            for name in entries.into_iter().flat_map(Table::keys) {
                let variable = name
                    .to_uppercase()
                    .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                let variable = format!("AMS_KEY_{variable}");
                let server = Server {
                    name: name.clone(),
                    endpoint: Vec::new(),
                    variables: [(variable.clone(), vec![variable])].into(),
                };
                if servers.iter().all(|known| known.name != *name)
                    && self.endpoint(&server).is_some()
                {
                    servers.push(server);
                }
            }
        }
        servers
    }

    /// The provider of the caller's own that a file chooses: its name, and its settings.
    pub fn provider(&self) -> Option<(&Source, &Path, &str, Option<&Value>)> {
        self.files.iter().find_map(|(source, file, table)| {
            let name = source.provider_in(table)?;
            Some((
                *source,
                &**file,
                name,
                table.get("model_providers").and_then(|all| all.get(name)),
            ))
        })
    }

    /// As the agent would see it.
    pub fn variable(&self, name: &str) -> Option<Found> {
        let set = |yields| {
            self.last(|source, table| {
                source
                    .variable_in(table, name)
                    .filter(|_| source.variables_yield == yields)
            })
        };
        set(false).or_else(|| exported(name)).or_else(|| set(true))
    }

    /// Likewise, for a variable that holds a key of `server`.
    pub fn key(&self, server: &Server, name: &str) -> Option<Found> {
        let stored = |wins| {
            self.last(|source, table| {
                value_at(table, &source.key_of(server, name)?).filter(|_| source.keys_win == wins)
            })
        };
        let rest = || {
            self.variable(name)
                .or_else(|| stored(false).filter(|_| !self.has_login))
        };
        stored(true).or_else(rest)
    }

    pub fn endpoint(&self, server: &Server) -> Option<String> {
        let named = self.last(|source, table| source.endpoint_in(table, server));
        let found = named.or_else(|| server.endpoint.iter().find_map(|name| self.variable(name)));
        found.map(|found| found.text)
    }

    /// The first of the checkout's files that names an address for `server`, and that address.
    pub fn endpoint_of_checkout(&self, server: &Server) -> Option<(&Path, String)> {
        self.in_checkout.iter().find_map(|(source, path, table)| {
            let set = || {
                server
                    .endpoint
                    .iter()
                    .find_map(|name| source.variable_in(table, name))
            };
            Some((
                &**path,
                text_of(&source.endpoint_in(table, server).or_else(set)?)?,
            ))
        })
    }

    /// Likewise for a variable.
    pub fn variable_of_checkout(&self, name: &str) -> Option<String> {
        let mut files = self.in_checkout.iter();
        files.find_map(|(source, _, table)| text_of(&source.variable_in(table, name)?))
    }

    fn last(&self, pick: impl Fn(&Source, &Table) -> Option<Value>) -> Option<Found> {
        self.files.iter().rev().find_map(|(source, file, table)| {
            let text = text_of(&pick(source, table)?)?;
            // opencode's ways to keep a value out of its settings.
            let named = |kind| text.strip_prefix(kind)?.strip_suffix('}');
            if let Some(name) = named("{env:") {
                return exported(name);
            }
            if let Some(path) = named("{file:") {
                let path = path
                    .strip_prefix("~/")
                    .map_or_else(|| Some(file.with_file_name(path)), in_home)?;
                let source = SecretSource::File(path);
                // If it cannot be read, the run ends when the key is needed.
                let text = source
                    .read()
                    .map_or(text.clone(), |value| value.expose().to_owned());
                let secret = Some(SecretValue::At(source));
                return Some(Found { text, secret });
            }
            let secret = (!source.is_read_inside()).then(|| in_file(file, &text));
            Some(Found { text, secret })
        })
    }
}

fn exported(name: &str) -> Option<Found> {
    let secret = Some(SecretValue::At(SecretSource::Env(name.to_owned())));
    variable(name).map(|text| Found { text, secret })
}

pub(super) fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

pub(super) fn in_file(file: &Path, text: &str) -> SecretValue {
    SecretValue::Found(file.to_owned(), Secret::new(text.to_owned()))
}
