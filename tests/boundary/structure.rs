//! The rules of docs/architecture.md about the code itself.

use std::fs;
use std::path::Path;

use crate::support::{files_in, project};

/// Each module may import only from later layers.
const LAYERS: &[&[&str]] = &[
    &["lib", "main"],
    &["cli"],
    &["api"],
    &["attempt"],
    &[
        "policy",
        "enforcer",
        "confine",
        "gateway",
        "workspace",
        "database",
        "ledger",
    ],
    &["model", "rules", "postgres", "sys"],
];

/// What can run as root on behalf of a caller who is not root.
const PRIVILEGED: &[&str] = &[
    "enforcer",
    "sys.rs",
    "attempt/identity.rs",
    "cli/host/serve.rs",
    "cli/host/agent.rs",
    "cli/host/account.rs",
];

/// Each source file's path beneath `src`, and its text without its unit tests.
fn sources() -> Vec<(String, String)> {
    let root = project().join("ams-agent/src");
    let read = |file: &Path| {
        let text = fs::read_to_string(file).unwrap();
        let name = file.strip_prefix(&root).unwrap().display().to_string();
        (
            name,
            text.split("#[cfg(test)]\nmod tests {")
                .next()
                .unwrap()
                .to_owned(),
        )
    };
    files_in("ams-agent/src", "rs")
        .iter()
        .map(|file| read(file))
        .collect()
}

fn module_of(name: &str) -> &str {
    name.split(['/', '.']).next().unwrap()
}

#[test]
fn imports_point_one_way() {
    let layer = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
    for (name, text) in sources() {
        let own = module_of(&name);
        let own_layer = layer(own).unwrap_or_else(|| panic!("{own} is in no layer"));
        for import in text.split("crate::").skip(1) {
            let used = import
                .split(|c: char| !c.is_ascii_lowercase())
                .next()
                .unwrap();
            let shared = own_layer == LAYERS.len() - 1 && layer(used) == Some(own_layer);
            let points_down = layer(used).is_none_or(|used| used > own_layer);
            assert!(
                used == own || shared || points_down,
                "{name} imports {used}"
            );
        }
    }
}

#[test]
fn unsafe_code_stays_in_its_modules() {
    for (name, text) in sources() {
        let at_home = ["enforcer", "confine", "sys"].contains(&module_of(&name));
        assert!(at_home || !text.contains("unsafe_code"), "{name}");
    }
}

#[test]
fn the_stated_number_of_lines_runs_as_root() {
    let is_code = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with("//");
    let mut lines = 0;
    for part in PRIVILEGED {
        let files: Vec<_> = sources()
            .into_iter()
            .filter(|(name, _)| name.starts_with(part))
            .collect();
        assert!(!files.is_empty(), "{part}");
        let files = files
            .iter()
            .filter(|(name, _)| name != "enforcer/client.rs");
        lines += files
            .map(|(_, text)| text.lines().filter(is_code).count())
            .sum::<usize>();
    }
    let stated = format!("About 1,{:03} lines", (lines + 50) / 100 * 100 % 1000);
    let page = fs::read_to_string(project().join("docs/architecture.md")).unwrap();
    assert!(
        (1000..1950).contains(&lines) && page.contains(&stated),
        "{lines} lines"
    );
}
