//! `ams db shell` for an attempt that has ended: its fork's client, in a sandbox of its own.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};

use super::catalog::Catalog;
use crate::database::fork::Fork;
use crate::database::{ForkContext, ForkFiles};
use crate::enforcer::client::Link;
use crate::sandbox::Helpers;
use crate::sandbox::script::Work;
use crate::types::id::AttemptId;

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
    let sandbox = attempt.scratch_sandbox()?;
    let checkout = place.as_deref().unwrap_or(&sandbox.dirs.cwd);
    let context = ForkContext {
        id,
        state: state.root(),
        tenant: policy.tenant.as_deref(),
        checkout,
        files: ForkFiles(state.live_dir(id).join("fork")),
    };
    context.files.inherit(&attempt.fork_files())?;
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
        None => Fork::create(database, None, &context, helpers, &|_| Ok(()))
            .await
            .map(Some),
    };
    let work = Work::DatabaseClient(arguments);
    let ran =
        link.run(async |enforcer| sandbox.run(enforcer, &policy, None, work, open).await?.ran);
    attempt.end_processes(link)?;
    sandbox.remove()?;
    let ran = ran?;
    ran.lines.iter().for_each(|line| log::info!("{line}"));
    Ok(ran.code)
}
