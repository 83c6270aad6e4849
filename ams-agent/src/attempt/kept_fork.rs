//! `ams db shell` for an attempt that has ended: its fork's client, in a sandbox of its own.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};

use super::catalog::Catalog;
use crate::database::fork::Fork;
use crate::database::{ForkFiles, Site};
use crate::enforcer::client::Link;
use crate::sandbox::dirs::{Dirs, name_scratch, remove_scratch};
use crate::sandbox::script::{self, Work};
use crate::sandbox::{Contents, Helpers};
use crate::types::id::AttemptId;
use crate::workspace::remove_tree;

/// Returns the client's exit code.
pub fn open_kept_fork(
    catalog: &Catalog,
    id: &AttemptId,
    arguments: &[OsString],
    link: &mut Link,
) -> Result<u8> {
    let attempt = catalog.take(id)?;
    attempt.recover(link)?;
    let (state, policy) = (&attempt.state, attempt.present_policy()?);
    let (lease, place) = {
        let manifest = attempt.manifest.read();
        (manifest.fork.clone(), manifest.policy.place.clone())
    };
    let database = policy
        .database
        .as_ref()
        .context("its policy has no database section")?;
    let kept = lease.as_ref().and_then(|lease| lease.for_next(database));
    let is_on_disk = database.provider.is_on_disk() && attempt.fork_files().checkpoint().is_some();
    ensure!(
        is_on_disk || kept.is_some(),
        "{id} has no fork to open: it never changed one, that went with a merge or a discard, or `database.keep_until_merge` was not set"
    );
    // After an error all this is left to recovery, which first ends whatever still runs.
    let (live, scratch) = (state.live_dir(id), name_scratch(state)?);
    attempt
        .manifest
        .update(|manifest| manifest.scratch = Some(scratch.clone()))?;
    let dirs = Dirs::create(&live, &scratch)?;
    let checkout = place.as_deref().unwrap_or(&dirs.cwd);
    let site = Site {
        id,
        state: state.root(),
        tenant: policy.tenant.as_deref(),
        checkout,
        files: ForkFiles(live.join("fork")),
    };
    site.files.inherit(&attempt.fork_files())?;
    log::info!(
        "database: {}",
        if is_on_disk {
            "this is a copy, so what you change here is not kept"
        } else {
            "what you change here stays in the fork, and no review shows it"
        }
    );
    let open = async |helpers: &Helpers| match kept {
        Some(kept) => Ok(Some(Fork::visit(kept).await?)),
        None => Fork::create(database, None, &site, helpers, &|_| Ok(()))
            .await
            .map(Some),
    };
    let contents = Contents {
        state,
        dirs: &dirs,
        program: "/bin/sh".as_ref(),
        variables: id.variables(),
        grants: None,
    };
    let ran = link.run(async |enforcer| {
        script::run(
            enforcer,
            scratch.cgroup,
            &policy,
            contents,
            Work::DatabaseClient(arguments),
            (&mut None, open),
        )
        .await
    });
    attempt.end_processes(link)?;
    remove_scratch(state, &live, &scratch)?;
    remove_tree(&live)?;
    Ok(ran?.code)
}
