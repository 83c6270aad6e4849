//! A directory that the caller names, which only a server outside production mode takes.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::error::{Code, Result};
use super::service::{Service, blocking};
use super::tenant::Tenant;
use crate::workspace::Repository;

/// Returns the real path. One refusal serves for every fault, so that it tells nothing of the host.
pub async fn check(service: &Service, tenant: &Tenant, asked: Value) -> Result<PathBuf> {
    if service.settings.production_mode {
        return Err(Code::CallerExecutionPathForbidden.because(
            "in production mode the server allocates every workspace: leave out execution_path",
        ));
    }
    let root = service.settings.workspace_root.clone();
    let repos: Vec<_> = tenant.settings.repos.values().cloned().collect();
    let resolve = move || resolve(&root?, asked.as_str()?, &repos);
    blocking(|| Ok(resolve())).await?.ok_or_else(|| {
        Code::InvalidExecutionPath.because(
            "execution_path must lead, links followed, to a directory inside the server's \
             workspace_root that is no attempt's workspace and no part of another's repository",
        )
    })
}

fn resolve(root: &Path, asked: &str, repos: &[PathBuf]) -> Option<PathBuf> {
    let root = root.canonicalize().ok()?;
    let real = root.join(asked).canonicalize().ok()?;
    let first = real.strip_prefix(&root).ok()?.iter().next()?.to_str()?;
    // The server's own: workspaces, their pool, and the copies on which a merge is checked.
    let allocated = ["workspace-", "gate-", "."];
    if !real.is_dir() || allocated.iter().any(|start| first.starts_with(start)) {
        return None;
    }
    // An attempt in place may use the repository around it, and a `.git` file can name any.
    let is_own = |git_dir: &Path| {
        let repos = repos.iter().filter_map(|repo| repo.canonicalize().ok());
        let mut own = repos.chain([root.join(first)]);
        own.any(|own| git_dir.starts_with(own))
    };
    let around = Repository::discover(&real).ok()?;
    around
        .is_none_or(|around| is_own(around.common_dir()))
        .then_some(real)
}
