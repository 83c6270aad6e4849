//! Finding what no lease accounts for: the result of a request that arrived late, or of a ledger
//! that was lost.

use std::path::Path;

use futures_util::future::join;

use super::deadline::Deadline;
use super::hyperdrive::Hyperdrive;
use super::lease::account;
use super::neon::Project;
use super::resource::Collection;
use super::server::Server;
use super::{Error, Label, label};
use crate::types::id::AttemptId;
use crate::types::settings::{Database, Provider};
use crate::util::runtime::block_on;

/// Removes what this state directory's attempts made, except for the `wanted` ones, and any fork that
/// has expired. It says what.
///
/// `wanted` is asked after the listing, since an attempt is live before it creates anything.
pub fn sweep(
    settings: &Database,
    state: &Path,
    wanted: &dyn Fn(&AttemptId) -> bool,
) -> Result<Vec<String>, Error> {
    let (owner, timeout) = (label::owner(state)?, settings.ready_timeout);
    let (proxy, masking) = (settings.proxy.as_ref(), &settings.masking);
    let orphan = |label: &Label| label.owner == owner && !wanted(&label.attempt);
    let configs = async {
        let mut removed = Vec::new();
        if let Some(account) = account(settings) {
            let hyperdrive = Hyperdrive::new(account, timeout, proxy)?;
            for (label, id) in hyperdrive.configs().await? {
                if orphan(&label) {
                    hyperdrive.delete(&id).await?;
                    removed.push(format!("the Hyperdrive config {label}"));
                }
            }
        }
        Ok(removed)
    };
    let forks = async {
        let mut removed = Vec::new();
        match &settings.provider {
            Provider::Local(_) | Provider::Sqlite(_) => {}
            Provider::Postgres(settings) => {
                let server = Server::open(settings, timeout).await?;
                for label in server.forks().await? {
                    if orphan(&label) && server.discard(&label).await? {
                        removed.push(format!("the database fork {}", label.name()));
                    }
                }
                for label in server.expired_forks().await? {
                    if server.discard(&label).await? {
                        removed.push(format!("the expired database fork {}", label.name()));
                    }
                }
                for name in server.prune_snapshots(masking).await? {
                    removed.push(format!("the unused snapshot {name}"));
                }
            }
            Provider::Neon(settings) => {
                let project = Project::new(settings, timeout, proxy)?;
                for branch in project.branches(&owner).await? {
                    if let Some(label) = branch.label.filter(orphan) {
                        project.delete(&branch.id).await?;
                        removed.push(format!("the Neon branch {label}"));
                    }
                }
            }
        }
        Ok(removed)
    };
    // Both run to their end, so that one service that is down does not keep the other's orphans.
    let deadline = Deadline::new(timeout);
    let configs = deadline.bound("looking for configs", configs);
    let forks = deadline.bound("looking for forks", forks);
    let (configs, forks) = block_on(join(configs, forks))?;
    Ok([configs?, forks?].concat())
}
