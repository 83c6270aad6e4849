//! Asking a binary for its public interface, in the same way when freezing and when comparing.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value};

use super::ROOT;
use crate::Lab;

const API: &str = "127.0.0.1:8080";
/// The answer of this route is a record, whatever its schema is called.
const RECORD_ROUTE: &str = "/runs/{id}/attempts/{attempt_id}";

pub struct Interface(Lab);

impl Interface {
    pub fn of(binary: &Path) -> Self {
        let lab = Lab::new();
        lab.install(binary, "ams");
        lab.mount_at_root();
        lab.repo();
        lab.git(["remote", "add", "origin", "https://git.test/acme/shop.git"]);
        lab.write("home/.npmrc", "registry=https://npm.test/\n");
        Self(lab)
    }

    /// The help of a command such as `policy show`, or with an empty one of ams itself.
    #[track_caller]
    pub fn help(&self, command: &str) -> String {
        self.0.ams(command).arg("--help").run().ok().stdout
    }

    pub fn policy_schema(&self) -> Value {
        self.0.ams("policy schema").run().ok().json()
    }

    /// `ams policy show --json OPTIONS` for a file with this name and text.
    #[track_caller]
    pub fn policy(&self, file: &str, text: &str, options: &str) -> Value {
        self.0.write(format!("home/policies/{file}"), text);
        let line = format!("policy show --json --policy {ROOT}/home/policies/{file} {options}");
        self.0.ams_at_root(&line).run().ok().json()
    }

    /// Outside production mode, where the API accepts the most.
    pub fn openapi(&self) -> Value {
        let lab = &self.0;
        lab.policy(&format!(
            "server: {{user: dev, production_mode: false, workspace_root: {ROOT}/workspaces,
                       tenants: {{acme: {{token_env: ACME_TOKEN}}}}}}"
        ));
        let serve = lab.ams("serve --listen").arg(API);
        let serve = serve.env("AMS_STATE_DIR", "/tmp/state");
        let _server = serve.env("ACME_TOKEN", "token-of-acme").listening(API);
        let fetch = lab.sh(&format!("curl -fsS http://{API}/openapi.json"));
        fetch.run().ok().json()
    }
}

/// The record's JSON Schema, cut out of an OpenAPI file with the definitions that it refers to.
pub fn record_schema(openapi: &Value) -> Value {
    let answer = &openapi["paths"][RECORD_ROUTE]["get"]["responses"]["200"];
    let mut schema = answer["content"]["application/json"]["schema"].clone();
    assert!(schema.is_object(), "{RECORD_ROUTE} has no schema");
    let all = openapi["components"]["schemas"].as_object().unwrap();
    loop {
        let text = schema.to_string();
        let used = all
            .iter()
            .filter(|(name, _)| text.contains(&format!("\"#/components/schemas/{name}\"")));
        let used = Value::from(Map::from_iter(used.map(|(k, v)| (k.clone(), v.clone()))));
        if schema["components"]["schemas"] == used {
            return schema;
        }
        schema["components"]["schemas"] = used;
    }
}

/// The long and short flags that a help text lists, but not those that a description mentions.
pub fn flags(help: &str) -> BTreeSet<String> {
    let entries = help
        .lines()
        .filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    let names = entries.flat_map(|line| {
        let names = line.trim_start().split("  ").next().unwrap_or_default();
        names.split([' ', ',', '[', '=', '.'])
    });
    let names = names.filter(|word| word.starts_with('-'));
    names.map(str::to_owned).collect()
}

/// The subcommands that a help text lists, under whatever headings.
pub fn subcommands(help: &str) -> BTreeSet<String> {
    let entries = help.lines().filter_map(|line| line.strip_prefix("  "));
    let names = entries.filter_map(|line| Some(line.split_once("  ")?.0));
    let is_name = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.contains(' ') && *name != "help"
    };
    names.filter(is_name).map(str::to_owned).collect()
}
