//! The keys that only the top of the file has.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::Value;

use super::secret_ref::SecretRef;
use super::section::Section;
use super::server::Server;
use super::values::{PathText, RepoKey, VariableName, Version};
use crate::policy::layers::Located;

pub fn json_schema() -> Value {
    /// The operator's policy for ams. Every key is optional.
    #[derive(JsonSchema)]
    #[schemars(title = "ams policy", deny_unknown_fields)]
    #[expect(dead_code, reason = "only its shape is used")]
    struct File {
        #[serde(flatten)]
        globals: Globals,
        #[serde(flatten)]
        section: Section,
    }
    // Editors know draft 7 best.
    let mut settings = SchemaSettings::draft07();
    // A section's default would only repeat those of its keys.
    let trim = RecursiveTransform(|schema: &mut Schema| {
        if schema.get("default").is_some_and(Value::is_object) {
            schema.remove("default");
        }
    });
    settings.transforms.insert(0, Box::new(trim));
    let generator = settings.into_generator();
    generator.into_root_schema_for::<File>().to_value()
}

/// The keys that only the top of the file has.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Globals {
    /// The format's version.
    version: Option<Version>,
    /// Where attempts and requests are recorded. Default: SQLite in the state directory.
    pub ledger: Ledger,
    /// The host agent and its HTTP API.
    pub server: Server,
    /// Sections by remote or absolute path. Lists add to the top of the file, other values replace.
    pub repos: BTreeMap<RepoKey, Section>,
}

pub const GLOBAL_KEYS: [&str; 4] = ["version", "ledger", "server", "repos"];
pub const SECTION_KEYS: [&str; 7] = [
    "network",
    "secrets",
    "env",
    "files",
    "limits",
    "workspace",
    "database",
];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ledger {
    /// The variable that holds a PostgreSQL URL.
    url_env: Option<Located<VariableName>>,
    /// The file that holds a PostgreSQL URL.
    url_file: Option<Located<PathText>>,
}

impl Ledger {
    pub fn url(&self) -> SecretRef<'_> {
        SecretRef::new("url", &self.url_env, &self.url_file)
    }
}
