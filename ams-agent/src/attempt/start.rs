//! The start of an attempt: its policy, its id and row, its manifest and its directories.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::finish::Finishing;
use super::handle::Attempt;
use super::scratch::PACKED_REFS;
use super::spec::RunSpec;
use crate::enforcer::protocol::Token;
use crate::policy::{Checkout, Effective, load_for};
use crate::sandbox::FAILED;
use crate::sandbox::dirs::{Dirs, name_scratch};
use crate::store::layout::StateDir;
use crate::store::ledger::{Ledger, LedgerError, Mint, Quota, SharedLedger};
use crate::store::lock;
use crate::store::manifest::{End, Manifest, MergeGates, PolicyChoice, RepositoryPaths, Scratch};
use crate::store::manifest_file::ManifestFile;
use crate::types::id::{AttemptId, RunId};
use crate::types::record::{Record, Status};
use crate::util::failpoint;
use crate::util::fs::create_private;
use crate::workspace::{At, Extras, HookWatch, Repository, Workspace};

/// An attempt for which nothing runs yet.
pub struct Begun {
    pub attempt: Arc<Attempt>,
    pub policy: Effective,
    /// Where it was started, or the repository that was named.
    pub cwd: PathBuf,
    pub cgroup: Token,
    pub dirs: Dirs,
    /// `None` for an attempt that works in place.
    pub copy: Option<Arc<WorkingCopy>>,
}

/// A workspace that is yet to be prepared, and what goes into it.
pub struct WorkingCopy {
    pub workspace: Workspace,
    pub base: String,
    pub extras: Extras,
}

/// Writes the ledger's row, and then the manifest, before anything that they name exists.
pub fn begin(spec: &RunSpec) -> Result<Begun> {
    let state = StateDir::from_env()?;
    let cwd = match &spec.repo {
        Some(repo) => repo
            .canonicalize()
            .with_context(|| format!("--repo {}", repo.display()))?,
        None => std::env::current_dir().context("the current directory is gone")?,
    };
    let repository = Repository::discover(&cwd)?;
    let repository = repository.as_ref();
    ensure!(
        repository.is_some() || spec.repo.is_none() || spec.here,
        "--repo {}: that is no git repository; add --here to work in it directly",
        cwd.display()
    );
    let checkout = match repository {
        Some(repository) => Checkout::of(repository).found_from(&cwd),
        None => Checkout::plain(&cwd)?,
    };
    let policy = load_for(&spec.policy, &checkout, &state)?;
    let program = Path::new(spec.program()).file_name();
    if let Some((agent, why)) = policy
        .unfollowed
        .iter()
        .find(|(agent, _)| program == Some(agent.as_ref()))
    {
        bail!("{agent} is not started: {why}");
    }
    let (copied, scratch) = (repository.filter(|_| !spec.here), name_scratch(&state)?);
    let ledger = Ledger::open(&state, policy.ledger.url.as_ref())?;
    let (record, starting) = mint(spec, &policy, &state, &ledger, repository)?;
    failpoint::reached("minted");

    let (id, base) = (record.attempt_id.clone(), record.base_commit.clone());
    let failed = || End {
        failure: Some("its state could not be written".into()),
        ..End::now(Status::Failed, Some(FAILED.into()), Vec::new())
    };
    let unstarted = Manifest::unstarted(record.clone(), failed());
    let mut manifest = describe(record, spec, &policy, &scratch);
    match copied {
        Some(repository) => manifest.repository = Some(RepositoryPaths::of(repository)),
        None => manifest.hooks = Some(HookWatch::start(&cwd, repository)),
    }
    let pool = manifest.pool(&state);
    // If the ledger fails too, recovery closes the row.
    let manifest =
        ManifestFile::create(&state, manifest).inspect_err(|_| drop(ledger.update(&unstarted)))?;
    drop(starting);
    let attempt = Attempt {
        id,
        state,
        ledger: SharedLedger::new(ledger),
        manifest,
    };

    let tenant = spec.policy.tenant.as_deref();
    let place = repository.map_or(&*cwd, Repository::common_dir);
    let dirs = make_dirs(
        &attempt,
        &scratch,
        place,
        tenant,
        repository.filter(|_| spec.here),
    );
    let mut dirs =
        dirs.inspect_err(|_| drop(attempt.finish(failed(), Finishing::default(), Ok(None))))?;
    let copy = copied.zip(base).map(|(repository, base)| {
        let inside = cwd.strip_prefix(repository.root()).ok();
        let inside = inside.filter(|_| !cwd.starts_with(repository.git_dir()));
        Arc::new(WorkingCopy {
            workspace: pool.workspace(&attempt.id.workspace_id(), repository.clone(), tenant),
            base,
            extras: Extras {
                dirty: spec.dirty,
                dependencies: policy.workspace.brings_dependencies(),
                copy: policy.workspace.copy.clone(),
                directory: inside.map(Path::to_owned).unwrap_or_default(),
            },
        })
    });
    match &copy {
        Some(copy) => dirs.work_in(&copy.workspace, &copy.extras.directory),
        None => dirs.work_in_place(&cwd, repository),
    }
    failpoint::reached("begun");
    Ok(Begun {
        attempt: Arc::new(attempt),
        policy,
        cwd,
        cgroup: scratch.cgroup,
        dirs,
        copy,
    })
}

/// Also returns the lock without which the new row would look like an orphan's.
fn mint(
    spec: &RunSpec,
    policy: &Effective,
    state: &StateDir,
    ledger: &Ledger,
    repository: Option<&Repository>,
) -> Result<(Record, File)> {
    let (base, tenant) = (spec.policy.base.as_deref(), spec.policy.tenant.as_deref());
    let base = match repository {
        Some(repository) if !spec.here => {
            repository.check_branch_names()?;
            Some(repository.resolve(base)?)
        }
        _ => {
            ensure!(
                base.is_none(),
                "--base needs a copy of a repository: start in one, and leave out --here"
            );
            // In place, the commit is only for the record, and a repository may have none.
            repository.and_then(|repository| repository.head().ok()?)
        }
    };
    let taken = |id: &AttemptId| {
        state.has(id) || repository.is_some_and(|found| found.had_branch(&id.branch()))
    };
    let tenants_quota =
        tenant.and_then(|name| policy.server.tenants.get(name)?.concurrent_attempts);
    let program = Path::new(spec.program()).file_name().unwrap_or_default();
    let mint = Mint {
        run: &spec.run_id.clone().map_or_else(RunId::random, Ok)?,
        tenant,
        repository: &repository.map(Repository::key).unwrap_or_default(),
        base_commit: base.as_deref(),
        policy_digest: &policy.digest,
        program: &program.to_string_lossy(),
        quota: Quota {
            all: policy.limits.concurrent_attempts.map(u32::from),
            tenant: tenants_quota.map(u32::from),
        },
        taken: &taken,
    };
    let starting = lock::starting(state).at(state.root())?;
    match ledger.mint(&mint) {
        Err(LedgerError::AtCapacity { .. }) => drop(starting),
        minted => return Ok((minted?, starting)),
    }
    // Attempts that were killed must not use up the quota until they are recovered.
    for id in lock::orphans(state, ledger)? {
        ledger.release_quota(&id)?;
    }
    let starting = lock::starting(state).at(state.root())?;
    Ok((ledger.mint(&mint)?, starting))
}

fn describe(record: Record, spec: &RunSpec, policy: &Effective, scratch: &Scratch) -> Manifest {
    let file = policy
        .source
        .as_deref()
        .and_then(|path| std::path::absolute(path).ok());
    let tenant = spec.policy.tenant.clone();
    let mut manifest = Manifest::new(record);
    manifest.workspace_root = tenant
        .as_ref()
        .and(policy.server.workspace_root.as_deref())
        .map(Into::into);
    manifest.ledger.clone_from(&policy.ledger.url);
    manifest.policy = PolicyChoice {
        file: file.as_deref().map(Into::into),
        allow: spec.policy.allow.clone(),
        presets: spec.policy.presets.clone(),
        read: spec
            .policy
            .read
            .iter()
            .map(|path| path.as_path().into())
            .collect(),
        tenant,
        place: policy.place.as_deref().map(Into::into),
    };
    manifest.gates = gates_of(policy);
    manifest.scratch = Some(scratch.clone());
    manifest
}

pub fn gates_of(policy: &Effective) -> MergeGates {
    let workspace = policy.workspace.clone();
    MergeGates {
        dependencies: workspace.brings_dependencies(),
        copy: workspace.copy,
        setup: workspace.setup,
        validate: workspace.validate,
        health: workspace.health,
        schema: policy
            .database
            .as_ref()
            .map(|database| database.schema_changes),
    }
}

fn make_dirs(
    attempt: &Attempt,
    scratch: &Scratch,
    place: &Path,
    tenant: Option<&str>,
    in_place: Option<&Repository>,
) -> Result<Dirs> {
    let mut dirs = Dirs::create(&attempt.state.live_dir(&attempt.id), scratch)?;
    dirs.share_cache(&attempt.state, place, tenant)?;
    if let Some(linked) = in_place.filter(|repository| repository.is_linked()) {
        linked.note_packed_refs(&attempt.state.live_dir(&attempt.id).join(PACKED_REFS))?;
    }
    let artifacts = attempt.state.evidence(&attempt.id).files();
    create_private(&artifacts).at(&artifacts)?;
    dirs.writable.push(artifacts);
    Ok(dirs)
}
