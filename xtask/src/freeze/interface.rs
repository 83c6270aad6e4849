//! A release's schemas, its commands and flags, and what it makes of some policies.

use std::fs;
use std::path::Path;

use anyhow::Result;
use lab::release::interface::{Interface, flags, record_schema, subcommands};
use serde_json::{Map, Value, json};

use crate::shell;

/// A file of `policies/`, and the options of `ams policy show`.
const POLICIES: &[(&str, &str)] = &[
    ("empty.yaml", ""),
    ("empty.yaml", "--allow api.test --preset gitlab:read"),
    ("every-key.yaml", ""),
    ("neon.yaml", ""),
    ("neon-defaults.yaml", ""),
    ("presets.yaml", ""),
    ("sections.yaml", ""),
    ("sections.yaml", "--tenant acme"),
    ("sections.yaml", "--tenant beta"),
    ("spellings.yaml", ""),
    ("loopover.json", ""),
];

/// Of these only the digest is kept. It covers their hosts, which only the presets should list.
const DIGESTS: &[&str] = &["registries.yaml"];

pub fn freeze(ams: &Path, directory: &Path) -> Result<()> {
    let interface = Interface::of(ams);
    let openapi = interface.openapi();
    let mut commands = Map::new();
    add_commands(&interface, "", &mut commands);
    for (name, value) in [
        ("commands.json", commands.into()),
        ("policies.json", policies(&interface)?),
        ("policy.schema.json", interface.policy_schema()),
        ("record.schema.json", record_schema(&openapi)),
        ("openapi.json", openapi),
    ] {
        fs::write(directory.join(name), format!("{value:#}\n"))?;
    }
    Ok(())
}

fn add_commands(interface: &Interface, command: &str, all: &mut Map<String, Value>) {
    let help = interface.help(command);
    all.insert(command.to_owned(), json!(flags(&help)));
    for name in subcommands(&help) {
        add_commands(interface, format!("{command} {name}").trim(), all);
    }
}

fn policies(interface: &Interface) -> Result<Value> {
    let directory = shell::project().join("xtask/src/freeze/policies");
    let digests = DIGESTS.iter().map(|file| (*file, ""));
    let mut cases = Vec::new();
    for (file, options) in POLICIES.iter().copied().chain(digests) {
        let text = fs::read_to_string(directory.join(file))?;
        let mut shown = interface.policy(file, &text, options);
        if DIGESTS.contains(&file) {
            shown = json!({"digest": shown["digest"]});
        }
        cases.push(json!({"file": file, "text": text, "options": options, "shown": shown}));
    }
    Ok(cases.into())
}
