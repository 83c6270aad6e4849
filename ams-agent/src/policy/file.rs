//! Finding the operator's file, and picking the sections of it that apply.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use super::caller::config_home;
use super::error::{Fault, Faults, MAX_BYTES, MAX_RULES, PolicyError, Problem};
use super::presets::{OWN_PRESETS, PresetName, Presets};
use super::schema::{
    BaseDir, Database, GLOBAL_KEYS, Globals, RepoKey, SECTION_KEYS, Section, key_variable,
    same_parent,
};
use super::tree::{self, Node, Value};
use super::{Context, Options, layers, loopover, remarks};
use crate::types::settings;
use crate::util::text::decode;

const SYSTEM_FILE: &str = "/etc/ams/policy.yaml";

/// A policy file that has been read and checked.
pub struct Policy {
    /// `None` for the built-in default.
    pub source: Option<PathBuf>,
    pub ledger: settings::Ledger,
    pub server: settings::Server,
    /// What was read in another way than it was written.
    pub notices: Vec<String>,
    pub presets: Presets,
    pub(super) base: BaseDir,
    /// Everything that any section names as a secret's place.
    pub(super) secret_files: BTreeSet<PathBuf>,
    pub(super) secret_variables: BTreeSet<String>,
    /// Every distinct database, of the top of the file and of each section.
    pub(super) databases: Vec<settings::Database>,
    /// As it was decoded, to find a rule's line in an entry that spans several.
    pub text: String,
    top: Layer,
    /// `top` as it was read, so that its rules are parsed only once where no section applies.
    top_alone: Arc<Section>,
    repos: Vec<(RepoKey, Layer)>,
    tenants: BTreeMap<String, Layer>,
}

struct Layer {
    name: String,
    node: Arc<Node>,
    inherit: bool,
}

/// The sections that apply, read as one.
pub(super) struct Merged {
    pub section: Arc<Section>,
    /// The name of each layer; the top of the file has none.
    pub names: Vec<String>,
    nodes: Vec<Arc<Node>>,
    /// Whether the built-in default rules are part of it.
    pub defaults: bool,
}

impl Policy {
    /// Reads `explicit`, else `AMS_POLICY`, else the first file that exists in the usual places.
    pub fn load(explicit: Option<&Path>) -> Result<Self, PolicyError> {
        let Some(path) = Self::find(explicit) else {
            return Self::parse(None, "");
        };
        let bytes = read_bytes(&path)?;
        let path = std::path::absolute(&path).unwrap_or(path);
        Self::checked(Some(path), &decode(&bytes), bytes.len())
    }

    pub fn named_by(options: &Options) -> Result<Self, PolicyError> {
        match &options.text {
            Some(text) => Self::parse(Self::find(options.policy.as_deref()), text),
            None => Self::load(options.policy.as_deref()),
        }
    }

    fn find(explicit: Option<&Path>) -> Option<PathBuf> {
        let named = explicit.map(PathBuf::from).or_else(Self::named_by_variable);
        // A link that leads nowhere is an error, not a reason to run under another policy.
        named.or_else(|| Self::usual_places().find(|path| path.symlink_metadata().is_ok()))
    }

    /// Those that the policy could name, without reading it.
    pub fn presets(explicit: Option<&Path>) -> Presets {
        let path = Self::find(explicit).or_else(Self::user_file);
        path.as_deref().map(Presets::beside).unwrap_or_default()
    }

    /// The directory of the operator's own presets.
    pub fn presets_beside(policy: &Path) -> PathBuf {
        policy.with_file_name(OWN_PRESETS)
    }

    /// Every file that could widen a later attempt, whether it exists or not.
    pub fn locations() -> Vec<PathBuf> {
        let named = Self::named_by_variable().and_then(|path| std::path::absolute(path).ok());
        named.into_iter().chain(Self::usual_places()).collect()
    }

    fn usual_places() -> impl Iterator<Item = PathBuf> {
        let own = Self::user_file().into_iter().chain([SYSTEM_FILE.into()]);
        own.chain(loopover::candidates())
    }

    pub fn named_by_variable() -> Option<PathBuf> {
        std::env::var_os("AMS_POLICY")
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
    }

    pub fn user_file() -> Option<PathBuf> {
        config_home().map(|directory| directory.join("ams/policy.yaml"))
    }

    pub fn parse(source: Option<PathBuf>, text: &str) -> Result<Self, PolicyError> {
        Self::checked(source, text, text.len())
    }

    /// `size` is the file's, before it was decoded.
    fn checked(source: Option<PathBuf>, text: &str, size: usize) -> Result<Self, PolicyError> {
        let mut faults = Faults::default();
        let built = Self::build(source.clone(), text, size, &mut faults);
        match faults.keep(built) {
            Some(policy) if !faults.has_errors() => Ok(policy),
            Some(policy) => Err(policy.refusal(faults)),
            None => Err(faults.refusal(source.as_deref())),
        }
    }

    /// After an error in `faults`, the policy lacks what was faulty, and only serves to find more.
    fn build(
        source: Option<PathBuf>,
        text: &str,
        size: usize,
        faults: &mut Faults,
    ) -> Result<Self, Fault> {
        let mut notices = Vec::new();
        let mut root = tree::parse(text, faults)?;
        if loopover::owns(source.as_deref(), &root) {
            root = loopover::translate(&root, size, &mut notices)?;
        }
        let keys = [&SECTION_KEYS[..], &GLOBAL_KEYS].concat();
        for entry in root.entries() {
            faults.keep(layers::field(&entry.key, entry.line, &keys));
        }
        let top = root.only(&SECTION_KEYS);
        let globals: Globals = layers::gather(&[root.only(&GLOBAL_KEYS)], faults);
        let section: Arc<Section> = Arc::new(layers::gather(std::slice::from_ref(&top), faults));

        let directory = source.as_deref().and_then(Path::parent);
        let base = BaseDir(directory.unwrap_or(Path::new("/")).to_owned());
        let server = globals.server.resolve(&base, faults);
        let tenants = globals.server.tenants.values();
        let others = globals.repos.values();
        let mut secret_refs = vec![globals.ledger.url()];
        secret_refs.extend(tenants.clone().map(|tenant| tenant.token()));
        let (mut secret_variables, presets) = (BTreeSet::new(), Self::presets(source.as_deref()));
        for section in others.chain(tenants.map(|t| &t.policy)).chain([&*section]) {
            remarks::on_rules(section, text, faults);
            for word in &section.network.presets {
                faults.keep(presets.named(&word.0).map_err(|why| word.fault(why)));
            }
            secret_refs.extend(section.secret_refs());
            secret_variables.extend(section.secrets_read_by_name());
        }
        let mut secret_files = BTreeSet::from_iter(server.tls.iter().map(|tls| tls.key.clone()));
        for secret in secret_refs {
            secret_variables.extend(secret.env.map(|name| name.0.clone()));
            secret_files.extend(secret.file.map(|file| base.join(&file.0)));
        }

        let mut policy = Self {
            ledger: settings::Ledger {
                url: faults.keep(globals.ledger.url().source(&base)).flatten(),
            },
            secret_files,
            secret_variables,
            databases: Vec::new(),
            text: text.to_owned(),
            top: Layer::new(String::new(), &top, faults),
            top_alone: section,
            repos: repo_layers(&root, faults),
            tenants: tenant_layers(&root, faults),
            source,
            server,
            notices,
            presets,
            base,
        };
        policy.databases = policy.resolve_databases();
        let keys = policy.databases.iter().filter_map(key_variable);
        policy.secret_variables.extend(keys);
        Ok(policy)
    }

    /// Reads only the `database` keys. A section that does not resolve names no parent; its fault
    /// is reported where that section applies.
    fn resolve_databases(&self) -> Vec<settings::Database> {
        let inherited = self.top.node.get("database");
        let own = self.sections().filter_map(|layer| {
            let node = layer.node.get("database")?;
            Some([inherited.filter(|_| layer.inherit), Some(node)])
        });
        let top = inherited.map(|node| [None, Some(node)]);
        let mut found = Vec::new();
        for nodes in top.into_iter().chain(own) {
            let nodes: Vec<_> = nodes.into_iter().flatten().cloned().collect();
            if let Ok(keys) = layers::read::<Database>(&nodes)
                && let Some(database) = keys.resolve(&self.base, 1, &mut Faults::default())
                && !found.iter().any(|other| same_parent(other, &database))
            {
                found.push(database);
            }
        }
        found
    }

    fn sections(&self) -> impl Iterator<Item = &Layer> {
        let repos = self.repos.iter().map(|(_, layer)| layer);
        repos.chain(self.tenants.values())
    }

    pub(super) fn has_section_for(&self, repository: &Path) -> bool {
        self.repos
            .iter()
            .any(|(key, _)| matches!(key, RepoKey::Path(path) if path == repository))
    }

    /// The presets that it lists for that repository.
    pub fn presets_for(&self, context: &Context) -> Result<Vec<PresetName>, PolicyError> {
        let merged = self.merged(context, None, &mut Faults::default())?;
        let words = merged.section.network.presets.iter();
        Ok(words.flat_map(|word| self.presets.named(&word.0)).collect())
    }

    /// Whether a section for that repository speaks of a database.
    pub fn names_database_for(&self, context: &Context) -> bool {
        let merged = self.merged(context, None, &mut Faults::default());
        merged.is_ok_and(|merged| {
            merged
                .nodes
                .iter()
                .any(|node| node.get("database").is_some())
        })
    }

    /// Whether any section limits memory, processes or CPUs.
    pub fn asks_for_limits(&self) -> bool {
        self.with_each_section().any(|layers| {
            let section = self.merge(layers, &mut Faults::default()).section;
            let limits = &section.limits;
            limits.memory.is_some() || limits.processes.is_some() || limits.cpus.is_some()
        })
    }

    pub(super) fn merged(
        &self,
        context: &Context,
        tenant: Option<&str>,
        faults: &mut Faults,
    ) -> Result<Merged, PolicyError> {
        let identity = context.remote.as_ref().map(|remote| remote.identity());
        let applies = |key: &RepoKey| match key {
            RepoKey::Remote(remote) => Some(remote) == identity.as_ref(),
            RepoKey::Path(path) => path
                .canonicalize()
                .is_ok_and(|path| context.paths.contains(&path)),
        };
        let repos = self.repos.iter().filter(|(key, _)| applies(key));
        let unknown = |name: &str| PolicyError::NoSuchTenant(name.to_owned());
        let tenant = tenant.map(|name| self.tenants.get(name).ok_or_else(|| unknown(name)));
        Ok(self.merge(
            repos.map(|(_, layer)| layer).chain(tenant.transpose()?),
            faults,
        ))
    }

    /// The top of the file alone, then with each other section.
    fn with_each_section(&self) -> impl Iterator<Item = Option<&Layer>> {
        [None].into_iter().chain(self.sections().map(Some))
    }

    /// Checks what only shows once a section is merged with the top of the file. Returns the warnings.
    pub fn validate(&self) -> Result<Vec<Problem>, PolicyError> {
        let mut faults = Faults::default();
        self.check_all(&mut faults);
        match faults.has_errors() {
            true => Err(faults.refusal(self.source.as_deref())),
            false => Ok(faults.in_file(self.source.as_deref())),
        }
    }

    /// The error for `faults`, with all else that is wrong in the file.
    pub(super) fn refusal(&self, mut faults: Faults) -> PolicyError {
        self.check_all(&mut faults);
        faults.refusal(self.source.as_deref())
    }

    fn check_all(&self, faults: &mut Faults) {
        for layer in self.with_each_section() {
            let merged = self.merge(layer, faults);
            self.check(&merged, faults);
        }
    }

    pub(super) fn check(&self, merged: &Merged, faults: &mut Faults) {
        let section = &merged.section;
        remarks::on_rules(section, &self.text, faults);
        remarks::on_paths(&merged.nodes, &self.base, faults);
        if let Some(rule) = section.network.rules().nth(MAX_RULES) {
            faults.push(rule.fault(PolicyError::TooManyRules));
        }
        section.database(&self.base, faults);
        section.secrets(&self.base, faults);
    }

    fn merge<'a>(
        &'a self,
        others: impl IntoIterator<Item = &'a Layer>,
        faults: &mut Faults,
    ) -> Merged {
        let mut layers: Vec<_> = [&self.top].into_iter().chain(others).collect();
        let alone = layers.len() == 1;
        let restart = layers.iter().rposition(|layer| !layer.inherit);
        layers.drain(..restart.unwrap_or(0));
        let nodes: Vec<_> = layers.iter().map(|layer| layer.node.clone()).collect();
        let section = match alone {
            true => self.top_alone.clone(),
            false => Arc::new(layers::gather(&nodes, faults)),
        };
        Merged {
            section,
            names: layers.iter().map(|layer| layer.name.clone()).collect(),
            nodes,
            defaults: restart.is_none(),
        }
    }
}

impl Layer {
    fn new(name: String, node: &Arc<Node>, faults: &mut Faults) -> Self {
        let inherit: Option<bool> = layers::gather(node.get("inherit").cloned().as_slice(), faults);
        Self {
            name,
            node: node.clone(),
            inherit: inherit.unwrap_or(true),
        }
    }
}

/// Sections by remote come first, so that the one for a path has the last word.
fn repo_layers(root: &Node, faults: &mut Faults) -> Vec<(RepoKey, Layer)> {
    let mut layers = BTreeMap::new();
    for entry in root.get("repos").iter().flat_map(|repos| repos.entries()) {
        let key = RepoKey::from_str(&entry.key).map_err(|why| Fault::at(entry.line, why));
        let layer = Layer::new(format!("repository {}", entry.key), &entry.value, faults);
        if let Some(first) = faults.keep(key).and_then(|key| layers.insert(key, layer)) {
            let problem = format!("this is the {} again: merge the two sections", first.name);
            faults.push(Fault::at(entry.line, problem));
        }
    }
    layers.into_iter().collect()
}

fn tenant_layers(root: &Node, faults: &mut Faults) -> BTreeMap<String, Layer> {
    let tenants = root.get("server").and_then(|server| server.get("tenants"));
    let mut layers = BTreeMap::new();
    for entry in tenants.iter().flat_map(|tenants| tenants.entries()) {
        let nothing = Node::new(entry.line, Value::Null);
        let node = entry.value.get("policy").unwrap_or(&nothing);
        let layer = Layer::new(format!("tenant {}", entry.key), node, faults);
        layers.insert(entry.key.clone(), layer);
    }
    layers
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, PolicyError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| PolicyError::Unreadable(path.to_owned(), error))?;
    if bytes.len() > MAX_BYTES {
        let most = MAX_BYTES >> 20;
        let problem = format!("a policy is limited to {most} MiB: use ranges and wildcards");
        let mut faults = Faults::default();
        faults.push(Fault::at(1, problem));
        return Err(faults.refusal(Some(path)));
    }
    Ok(bytes)
}
