//! The start of an attempt: its id, its row, its lock and its directories.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};

use super::finish::{Closing, Ending, Finished};
use crate::policy::Effective;
use crate::sandbox::dirs::Paths;
use crate::sandbox::scratch::Scratch;
use crate::store::layout::{Evidence, StateDir};
use crate::store::ledger::{Ledger, LedgerError, Mint, Quota};
use crate::store::manifest::{Dossier, Gates, Origin, Process, orphans, starting_lock};
use crate::store::output::Output;
use crate::types::id::{AttemptId, RunId};
use crate::types::record::{Record, Status};
use crate::util::failpoint;
use crate::util::progress::with_progress;
use crate::workspace::{At, Extras, HookWatch, Repository, Workspace};

pub struct Plan<'a> {
    pub state: &'a StateDir,
    pub policy: &'a Effective,
    /// Random if there is none.
    pub run_id: Option<RunId>,
    /// Without one, the attempt works in place.
    pub repository: Option<Repository>,
    pub here: bool,
    pub base: Option<&'a str>,
    pub dirty: bool,
    /// The caller's directory, or `--repo`'s.
    pub cwd: &'a Path,
    pub tenant: Option<&'a str>,
    /// The command's first word.
    pub program: &'a Path,
    /// By which `ams gc` finds the cgroup.
    pub token: &'a str,
    /// Say nothing about slow steps.
    pub quiet: bool,
}

/// An attempt in this process's charge. Dropped unfinished, it is left for `ams gc`.
pub struct Kept {
    state: StateDir,
    ledger: Mutex<Ledger>,
    dossier: Dossier,
    record: Record,
    workspace: Option<(Workspace, Extras)>,
    paths: Paths,
    quiet: bool,
}

pub fn begin(plan: Plan) -> Result<Kept> {
    let Plan { state, policy, .. } = plan;
    let copied = plan.repository.as_ref().filter(|_| !plan.here);
    let base = match (copied, &plan.repository) {
        (Some(repository), _) => {
            repository.check_branch_names()?;
            Some(repository.resolve(plan.base)?)
        }
        (None, repository) => {
            ensure!(
                plan.base.is_none(),
                "--base needs a copy of a repository: start in one, and leave out --here"
            );
            repository
                .as_ref()
                .and_then(|repository| repository.head().ok()?)
        }
    };
    let ledger = Ledger::open(state, policy.ledger.url.as_ref())?;
    let (record, starting) = mint(&plan, &ledger, base.as_deref())?;
    failpoint::reached("minted");
    let furnished = Dossier::create(state, &record.attempt_id).and_then(|dossier| {
        ensure!(
            dossier.try_lock()?,
            "another process has taken over this attempt"
        );
        drop(starting);
        Ok((furnish(&plan, &record.attempt_id, &dossier), dossier))
    });
    let failed = Ending::bare(Status::Failed, Some(125));
    match furnished {
        Ok((Ok((paths, workspace)), dossier)) => {
            failpoint::reached("begun");
            let (state, ledger, quiet) = (state.clone(), Mutex::new(ledger), plan.quiet);
            Ok(Kept {
                state,
                ledger,
                dossier,
                record,
                workspace,
                paths,
                quiet,
            })
        }
        Ok((Err(error), dossier)) => {
            Closing {
                state,
                ledger: &ledger,
                dossier: &dossier,
                quiet: true,
            }
            .close(record, failed, Ok(None));
            Err(error)
        }
        Err(error) => {
            // If this fails too, `ams gc` closes the row.
            let _ = ledger.update(&failed.applied_to(record));
            Err(error)
        }
    }
}

fn mint(plan: &Plan, ledger: &Ledger, base: Option<&str>) -> Result<(Record, std::fs::File)> {
    let Plan {
        state,
        policy,
        repository,
        ..
    } = plan;
    let tenant = plan.tenant.and_then(|name| policy.server.tenants.get(name));
    let taken = |id: &AttemptId| {
        let has_branch = |repository: &Repository| repository.had_branch(&id.branch());
        Dossier::path(state, id).exists() || repository.as_ref().is_some_and(has_branch)
    };
    let mint = Mint {
        run: &plan.run_id.clone().map_or_else(RunId::random, Ok)?,
        tenant: plan.tenant,
        repository: &repository.as_ref().map(Repository::key).unwrap_or_default(),
        base_commit: base,
        policy_digest: &policy.digest,
        program: &plan
            .program
            .file_name()
            .unwrap_or_default()
            .to_string_lossy(),
        quota: Quota {
            all: policy.limits.concurrent_attempts.map(u32::from),
            tenant: tenant
                .and_then(|tenant| tenant.concurrent_attempts)
                .map(u32::from),
        },
        taken: &taken,
    };
    let starting = starting_lock(state)?;
    match ledger.mint(&mint) {
        Err(LedgerError::AtCapacity { .. }) => drop(starting),
        minted => return Ok((minted?, starting)),
    }
    // Attempts that were killed must not use up the quota until someone runs `ams gc`.
    for id in orphans(state, ledger)? {
        ledger.release_quota(&id)?;
    }
    let starting = starting_lock(state)?;
    Ok((ledger.mint(&mint)?, starting))
}

fn furnish(
    plan: &Plan,
    id: &AttemptId,
    dossier: &Dossier,
) -> Result<(Paths, Option<(Workspace, Extras)>)> {
    let Plan {
        state,
        policy,
        repository,
        ..
    } = plan;
    let copied = repository.as_ref().filter(|_| !plan.here);
    let workspace_root = plan.tenant.and(policy.server.workspace_root.as_deref());
    let origin = Origin {
        repository: copied.map(|repository| repository.root().into()),
        common_dir: copied.map(|repository| repository.common_dir().into()),
        workspace_root: workspace_root.map(Into::into),
        tenant: plan.tenant.map(str::to_owned),
        ledger: policy.ledger.url.clone(),
        gates: Gates::of(policy),
        supervisor: Process::find(std::process::id()),
    };
    dossier.note("origin", &origin)?;
    let scratch = Scratch::create(state, id, dossier, plan.token)?;
    let cwd = plan.cwd.canonicalize().at(plan.cwd)?;
    let mut paths = Paths::in_place(state, id, &scratch, &cwd, repository.as_ref(), plan.tenant)?;
    let Some(repository) = copied else {
        dossier.note("hooks", &HookWatch::start(&cwd, repository.as_ref()))?;
        paths.open_git_in_place(repository.as_ref());
        return Ok((paths, None));
    };
    let inside = cwd
        .strip_prefix(repository.root())
        .ok()
        .filter(|_| !cwd.starts_with(repository.git_dir()));
    let extras = Extras {
        dirty: plan.dirty,
        copy: policy.workspace.copy.clone(),
        directory: inside.map(Path::to_owned).unwrap_or_default(),
    };
    let workspace = origin.workspace(state, &id.workspace_id(), repository.clone());
    paths.move_to(&workspace, &extras.directory);
    Ok((paths, Some((workspace, extras))))
}

impl Kept {
    pub fn id(&self) -> &AttemptId {
        &self.record.attempt_id
    }

    pub fn paths(&self) -> &Paths {
        &self.paths
    }

    pub fn evidence(&self) -> Evidence {
        self.state.evidence(self.id())
    }

    /// Does nothing for an attempt that works in place.
    pub fn prepare_workspace(&self) -> Result<()> {
        if let (Some((workspace, extras)), Some(base)) = (&self.workspace, &self.record.base_commit)
        {
            let prepare = || workspace.prepare(base, &self.id().branch(), extras);
            with_progress("preparing the workspace", self.quiet, prepare)?;
        }
        failpoint::reached("workspace-ready");
        Ok(())
    }

    /// What `workspace.setup` made is not the attempt's work. Call this also if set-up failed.
    pub fn after_setup(&self) -> Result<()> {
        if let Some((workspace, _)) = &self.workspace {
            with_progress("looking at what set-up made", self.quiet, || {
                workspace.set_baseline()
            })?;
        }
        Ok(())
    }

    pub fn output(&self) -> Result<Output> {
        let path = self.evidence().output();
        Ok(Output::create(&path).at(&path)?)
    }

    pub fn mark_running(&self) -> Result<()> {
        let ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        ledger.update(&Record {
            status: Status::Running,
            ..self.record.clone()
        })?;
        failpoint::reached("marked-running");
        Ok(())
    }

    /// Keeps `value` for `ams gc`, even if this process dies. A later note of that key replaces it.
    pub fn note(&self, key: &str, value: &serde_json::Value) -> Result<()> {
        self.dossier.note(key, value)
    }

    /// Saves the work, removes what was disposable and writes the record. No process of the attempt
    /// may be left. Whatever fails is left for `ams gc`, and told in `Finished::warnings`.
    pub fn finish(&self, ending: Ending) -> Finished {
        let ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        let Self {
            state,
            dossier,
            quiet,
            ..
        } = self;
        let closing = Closing {
            state,
            ledger: &ledger,
            dossier,
            quiet: *quiet,
        };
        let workspace = self.workspace.as_ref().map(|(workspace, _)| workspace);
        // The worktree that it started in may have been removed meanwhile.
        let is_gone = |found: &&Repository| !found.root().exists() || !found.git_dir().exists();
        let gone = workspace.map(Workspace::repository).filter(is_gone);
        let reopened = gone.and_then(|_| {
            let origin = dossier.read::<Origin>("origin").ok()??;
            origin
                .reopen_workspace(state, &self.record.workspace_id)
                .ok()?
        });
        closing.close(
            self.record.clone(),
            ending,
            Ok(reopened.as_ref().or(workspace)),
        )
    }
}
