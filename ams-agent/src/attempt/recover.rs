//! Doing what a supervisor, or an interrupted merge, left undone.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::finish::{Finished, Finishing};
use super::handle::Attempt;
use crate::database::fork;
use crate::enforcer::client::Link;
use crate::policy::{self, Effective, Options};
use crate::store::events::Tally;
use crate::store::manifest::End;
use crate::types::record::{Outcome, Status};
use crate::types::secret::Secret;
use crate::util::progress::with_progress;
use crate::workspace::remove_tree;

impl Attempt {
    pub fn needs_recovery(&self) -> Result<bool> {
        let record = self.record();
        Ok(!record.status.is_final()
            || record.unsaved
            || self.state.live_dir(&self.id).exists()
            || !self.ledger.lock().record(&self.id)?.status.is_final())
    }

    /// Ends whatever still runs. Until then, the workspace is not safe to touch.
    pub fn end_processes(&self, link: &mut Link) -> Result<()> {
        let cgroup = self
            .manifest
            .read()
            .scratch
            .as_ref()
            .map(|scratch| scratch.cgroup);
        cgroup
            .map_or(Ok(()), |cgroup| link.reclaim(cgroup))
            .context("its processes cannot be ended")
    }

    /// `None` if nothing was left to do.
    pub fn recover(&self, link: &mut Link) -> Result<Option<Finished>> {
        self.recover_as(Finishing::default(), link)
    }

    pub fn recover_as(&self, how: Finishing, link: &mut Link) -> Result<Option<Finished>> {
        if !self.needs_recovery()? {
            return Ok(None);
        }
        self.end_processes(link)?;
        let manifest = self.manifest.read();
        let end = manifest.end.clone().unwrap_or_else(|| {
            let mut tally = Tally::default();
            self.state
                .evidence(&self.id)
                .read_events()
                .for_each(|event| tally.add(&event));
            End::now(Status::Interrupted, None, tally.denied())
        });
        remove_tree(&manifest.pool(&self.state).slot(&self.check_workspace()))?;
        let workspace = match manifest.reopen_workspace(&self.state) {
            Err(_) if !manifest.slot(&self.state).exists() => Ok(None),
            opened => opened,
        };
        drop(manifest);
        let finished = match workspace {
            Ok(workspace) => self.finish(end, how, Ok(workspace.as_ref())),
            Err(error) => self.finish(end, how, Err(error.into())),
        };
        ensure!(finished.is_complete, "{}", finished.warnings.join("\n"));
        Ok(Some(finished))
    }

    /// Removes the database fork unless it is to be kept, and returns what went. If its schema was
    /// never compared, that is done first.
    pub fn reclaim_fork(&self) -> Result<Option<String>> {
        let (before, lease) = (self.record(), self.manifest.read().fork.clone());
        let Some(mut lease) = lease else {
            return Ok(None);
        };
        if lease.needs_api() {
            let unknown = |error: &_| {
                log::warn!(
                    "network.proxy is not used for {}'s fork: {error:#}",
                    self.id
                )
            };
            let policy = self.present_policy().inspect_err(unknown).ok();
            lease.use_proxy(policy.and_then(|policy| policy.proxy).map(Secret::new));
        }
        let removed = fork::reclaim(lease, before.outcome.is_some(), &|lease| {
            self.save_lease(lease)
        });
        if self.record() != before {
            self.file(|_| {})?;
        }
        removed
    }

    /// Its policy as that is now, without its options.
    pub(super) fn present_policy(&self) -> Result<Effective> {
        let choice = self.manifest.read().policy.clone();
        let options = Options {
            policy: choice.file.as_deref().map(Path::to_owned),
            tenant: choice.tenant,
            offline: true,
            ..Options::default()
        };
        let place = choice.place.as_deref().filter(|place| place.exists());
        policy::load(&options, place, &self.state)
    }

    /// Records that it is merged, reverted or discarded, after which its checkpoint and its fork go.
    pub fn conclude(&self, outcome: Outcome) -> Result<()> {
        self.file(|manifest| manifest.outcome = Some(outcome))?;
        self.ledger.lock().sync()?;
        if let Err(error) = self.remove_checkpoint() {
            log::warn!("its checkpoint waits for `ams gc`: {error:#}");
        }
        let reclaimed = with_progress("removing the database fork", || self.reclaim_fork());
        reclaimed.map(drop).with_context(|| {
            format!(
                "{} is {outcome}, but its database fork waits for `ams gc`",
                self.id
            )
        })
    }
}
