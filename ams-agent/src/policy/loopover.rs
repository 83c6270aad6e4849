//! loopover's `.loopover-ams.yml`, read as a policy that allows no more than loopover would.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::caller::{absolute_path_in, config_home};
use super::error::Fault;
use super::layers::{self, Located};
use super::tree::{Entry, Node, Value};
use crate::rules::Host;

const KEY: &str = "networkAllowlist";
const NAMES: [&str; 4] = [
    ".loopover-ams.yml",
    ".github/loopover-ams.yml",
    ".loopover-ams.json",
    ".github/loopover-ams.json",
];
const ECOSYSTEMS: [&str; 8] = [
    "npm",
    "pypi",
    "crates",
    "go",
    "rubygems",
    "packagist",
    "maven",
    "nuget",
];
const MAX_HOSTS: usize = 50;
const MAX_BYTES: usize = 8192;

/// Where loopover looks. Relative paths are left out, since they would lead into the repository.
pub fn candidates() -> Vec<PathBuf> {
    if let Some(file) = absolute_path_in("LOOPOVER_MINER_AMS_POLICY_PATH") {
        return vec![file];
    }
    let directory = absolute_path_in("LOOPOVER_MINER_CONFIG_DIR")
        .or_else(|| Some(config_home()?.join("loopover-miner")));
    directory.map_or(Vec::new(), |at| NAMES.map(|name| at.join(name)).into())
}

/// A file in loopover's place is loopover's even when it has no allowlist.
pub fn owns(source: Option<&Path>, root: &Node) -> bool {
    let in_place = |path: &Path| {
        NAMES.iter().any(|name| path.ends_with(name)) || candidates().iter().any(|c| c == path)
    };
    root.get(KEY).is_some() || source.is_some_and(in_place) && root.get("network").is_none()
}

/// The same allowlist in this program's keys, and the `database` section as it is. Like loopover, it drops bad entries with a warning.
pub fn translate(root: &Node, size: usize, notices: &mut Vec<String>) -> Result<Arc<Node>, Fault> {
    if size > MAX_BYTES {
        let problem = format!(
            "the file has {size} bytes, and loopover ignores one of over {MAX_BYTES}: \
             shorten it, or move its hosts to a policy made with `ams init`"
        );
        return Err(Fault::at(1, problem));
    }
    let mut list = |key: &str, most: usize, valid: fn(&str) -> bool, fix: &str| {
        let node = root.get(KEY).and_then(|allowlist| allowlist.get(key));
        let entries: Vec<Located<String>> = layers::read(node.cloned().as_slice())?;
        if entries.len() > most {
            notices.push(format!(
                "{KEY}.{key}: only the first {most} entries are read, as in loopover"
            ));
        }
        let mut kept = Vec::new();
        for Located { line, value, .. } in entries.into_iter().take(most) {
            let text = value.trim().to_lowercase();
            if valid(&text) {
                kept.push(Node::new(line, Value::Text(text)));
            } else {
                notices.push(format!(
                    "{KEY}.{key}, line {line}: {value:?} is left out: {fix}"
                ));
            }
        }
        Ok::<_, Fault>(Node::new(1, Value::List(kept)))
    };
    let known = format!("use one of {}", ECOSYSTEMS.join(", "));
    let is_known = |name: &str| ECOSYSTEMS.contains(&name);
    let presets = list("ecosystems", ECOSYSTEMS.len(), is_known, &known)?;
    let is_host = |text: &str| !text.contains(':') && text.parse::<Host>().is_ok();
    let fix = "write a host name without a wildcard, port or scheme";
    let allow = list("extraHosts", MAX_HOSTS, is_host, fix)?;
    let network = map([("presets", presets), ("allow", allow)]);
    let mut entries = map([("network", network)]).entries().to_vec();
    entries.extend_from_slice(root.only(&["database"]).entries());
    Ok(Node::new(1, Value::Map(entries)))
}

fn map<const N: usize>(entries: [(&str, Arc<Node>); N]) -> Arc<Node> {
    let entries = entries.map(|(key, value)| Entry {
        key: key.to_owned(),
        line: 1,
        value,
    });
    Node::new(1, Value::Map(entries.into()))
}
