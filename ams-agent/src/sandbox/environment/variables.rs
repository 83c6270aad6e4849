//! The attempt's variables: those that profiles list, and what the policy adds.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::home::OWN;
use super::layout::Layout;
use crate::policy::Effective;
use crate::profiles::matches;
use crate::sandbox::dirs::Dirs;
use crate::util::credentials::cleaned;
use crate::util::fs::resolved;

pub type Variables = BTreeMap<OsString, OsString>;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// These name directories, often in the checkout.
pub const PLACES: [&str; 6] = [
    "PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
    "NODE_PATH",
    "PWD",
];

/// None that the policy names as a secret is passed, and no proxy variable: the gateway uses the
/// proxy on the attempt's behalf.
pub fn callers(policy: &Effective) -> Vec<(String, OsString)> {
    let is_proxy = |name: &str| {
        ["http_proxy", "https_proxy", "all_proxy"]
            .iter()
            .any(|p| name.eq_ignore_ascii_case(p))
    };
    let named = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    named
        .filter(|(name, _)| !is_proxy(name) && !policy.secret_variables.contains(name))
        .collect()
}

pub fn of_policy(policy: &Effective, callers: &[(String, OsString)]) -> Variables {
    let passed = callers
        .iter()
        .filter(|(name, _)| name == "PATH" || policy.env.pass.contains(name));
    let mut variables: Variables = passed
        .map(|(name, value)| (name.into(), value.clone()))
        .collect();
    variables.extend(
        policy
            .env
            .set
            .iter()
            .map(|(name, value)| (name.into(), value.into())),
    );
    variables
        .entry("PATH".into())
        .or_insert(DEFAULT_PATH.into());
    variables
}

/// Adds those of the caller's that match, without their credentials. The policy's own stay.
pub fn pass(
    variables: &mut Variables,
    callers: &[(String, OsString)],
    patterns: &[impl AsRef<str>],
    notices: &mut Vec<String>,
) {
    let is_listed = |name: &str| {
        patterns
            .iter()
            .any(|pattern| matches(pattern.as_ref(), name))
    };
    for (name, value) in callers.iter().filter(|(name, _)| is_listed(name)).cloned() {
        if variables.contains_key(OsStr::new(&name)) {
            continue;
        }
        let text = value.to_string_lossy();
        match cleaned(&name, &text) {
            // Such as `--require` or `-javaagent`, without whose file the tool would not start.
            Some(_) if holds_options(&name) && text.contains('/') => notices.push(format!(
                "{name} is not passed, since it names a path that the attempt may lack: `--env {name}` passes it"
            )),
            Some(same) if same == text => drop(variables.insert(name.into(), value)),
            Some(clean) => drop(variables.insert(name.into(), clean.into())),
            None => notices.push(format!(
                "{name} is not passed, since it seems to hold a credential: `--env {name}` passes it"
            )),
        }
    }
}

fn holds_options(name: &str) -> bool {
    ["_OPTS", "_OPTIONS", "RUBYOPT"]
        .iter()
        .any(|ending| name.ends_with(ending))
}

/// A variable of options keeps those that it has.
pub fn set_or_add(variables: &mut Variables, name: &str, value: &str) {
    let held = variables.entry(name.into()).or_default();
    match holds_options(name) && !held.is_empty() {
        true => held.push(format!(" {value}")),
        false => *held = value.into(),
    }
}

pub fn paths_in(variables: &Variables, name: &str) -> Vec<PathBuf> {
    let listed = variables
        .get(OsStr::new(name))
        .into_iter()
        .flat_map(env::split_paths);
    listed.filter(|path| path.is_absolute()).collect()
}

pub fn path(variables: &Variables) -> Vec<PathBuf> {
    paths_in(variables, "PATH")
}

pub fn add_own(
    variables: &mut Variables,
    policy: &Effective,
    dirs: &Dirs,
    layout: &Layout,
    tmp: &Path,
) {
    if let Some(copy) = dirs.copy.as_ref().filter(|_| layout.workspace_at.is_none()) {
        let home = super::layout::caller_home()
            .map(|home| resolved(&home))
            .unwrap_or_default();
        let moved = |path: PathBuf| match resolved(&path).strip_prefix(&copy.detour.root) {
            Ok(inner) if path.is_absolute() && !home.starts_with(&copy.detour.root) => {
                copy.tree.join(inner)
            }
            _ => path,
        };
        for name in PLACES {
            if let Some(value) = variables.get_mut(OsStr::new(name))
                && let Ok(list) = env::join_paths(env::split_paths(value).map(moved))
            {
                *value = list;
            }
        }
    }
    // As the caller's shell spells it, which may be through a link.
    let typed = env::var_os("PWD").map(PathBuf::from);
    let typed = typed.filter(|path| path.is_absolute() && resolved(path) == layout.cwd);
    let cwd = typed.as_ref().unwrap_or(&layout.cwd);
    for (name, path) in [("HOME", &*layout.home), ("TMPDIR", tmp), ("PWD", cwd)] {
        if !policy.env.set.contains_key(name) {
            variables.insert(name.into(), path.into());
        }
    }
    if let Some(path) = variables.get_mut(OsStr::new("PATH")) {
        *path = [layout.home.join(OWN).as_os_str(), path].join(OsStr::new(":"));
    }
}

/// For a login shell, whose /etc/profile sets another `PATH`.
pub fn restoring_path(variables: &Variables) -> String {
    let path = variables
        .get(OsStr::new("PATH"))
        .map(|path| path.to_string_lossy());
    format!(
        "export PATH={}\n",
        shell_words::quote(&path.unwrap_or_default())
    )
}
