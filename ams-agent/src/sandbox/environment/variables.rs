//! The attempt's environment: a short allowlist, and what the policy adds.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Dirs, toolchains};
use crate::policy::Effective;

type Variables = BTreeMap<OsString, OsString>;

const PASSED: &[&str] = &[
    "PATH",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "TZ",
    "EDITOR",
    "VISUAL",
    "PAGER",
    "TERM",
    "COLORTERM",
    "TERM_PROGRAM",
    "COLUMNS",
    "LINES",
    "NO_COLOR",
    "FORCE_COLOR",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "RBENV_VERSION",
];
/// They name the certificates that the caller trusts, which the attempt may read.
const TRUST: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
];
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The caller's variables that the attempt gets. None that the policy names as a secret does, and
/// no proxy variable: the gateway uses the proxy on the attempt's behalf.
pub fn passed(policy: &Effective) -> Variables {
    let is_passed = |name: &str| {
        let listed = [PASSED, TRUST, toolchains::ROOTS]
            .iter()
            .any(|list| list.contains(&name));
        let is_proxy = ["http_proxy", "https_proxy", "all_proxy"]
            .iter()
            .any(|p| name.eq_ignore_ascii_case(p));
        let is_secret = policy.secret_variables.iter().any(|secret| secret == name);
        (listed || name.starts_with("LC_") || policy.env.pass.contains(name))
            && !is_proxy
            && !is_secret
    };
    let passed = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_passed));
    let mut variables: Variables = passed.collect();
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

pub fn trust_files(variables: &Variables) -> Vec<PathBuf> {
    let values = TRUST
        .iter()
        .filter_map(|name| variables.get(OsStr::new(name)));
    values
        .flat_map(std::env::split_paths)
        .filter(|path| path.is_absolute())
        .collect()
}

/// `bin` holds `ams`.
pub fn add_own(variables: &mut Variables, policy: &Effective, dirs: &Dirs, bin: &Path) {
    for (name, path) in [
        ("HOME", &dirs.home),
        ("TMPDIR", &dirs.tmp),
        ("PWD", &dirs.cwd),
    ] {
        if !policy.env.set.contains_key(name) {
            variables.insert(name.into(), path.into());
        }
    }
    if let Some(path) = variables.get_mut(OsStr::new("PATH")) {
        *path = [bin.as_os_str(), path].join(OsStr::new(":"));
    }
}
