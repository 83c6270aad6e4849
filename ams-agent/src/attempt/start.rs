//! The start of an attempt: its policy, its id and row, its manifest and its directories.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::chain::{link_up, warn_of_new_conversation};
use super::checks::gates_of;
use super::finish::Finishing;
use super::handle::Attempt;
use super::parent::Parent;
use super::scratch::PACKED_REFS;
use super::spec::RunSpec;
use crate::database::Lease;
use crate::enforcer::protocol::Token;
use crate::policy::{Checkout, Effective, Options, load_for};
use crate::sandbox::FAILED;
use crate::sandbox::dirs::{Dirs, name_scratch};
use crate::store::layout::StateDir;
use crate::store::ledger::{Ledger, LedgerError, Mint, Quota, SharedLedger};
use crate::store::lock;
use crate::store::manifest::{End, Manifest, PolicyChoice, RepositoryPaths, Scratch};
use crate::store::manifest_file::ManifestFile;
use crate::types::id::{AttemptId, RunId};
use crate::types::record::{Record, Status};
use crate::util::failpoint;
use crate::util::fs::create_private;
use crate::workspace::{At, Extras, HookWatch, Repository, Workspace};

/// An attempt for which nothing runs yet.
pub struct Begun {
    pub attempt: Arc<Attempt>,
    /// With what it has of the attempt that it continues.
    pub spec: RunSpec,
    pub policy: Effective,
    /// Where it was started, or the repository that was named.
    pub cwd: PathBuf,
    pub cgroup: Token,
    pub dirs: Dirs,
    /// `None` for an attempt that works in place.
    pub copy: Option<Arc<WorkingCopy>>,
    /// The database fork of the attempt that it continues.
    pub kept_fork: Option<Lease>,
}

/// A workspace that is yet to be prepared, and what goes into it.
pub struct WorkingCopy {
    pub workspace: Workspace,
    pub base: String,
    pub extras: Extras,
}

/// Writes the ledger's row, and then the manifest, before anything that they name exists.
pub fn begin(given: &RunSpec, parent: Option<Parent>) -> Result<Begun> {
    let state = StateDir::from_env()?;
    let spec = &parent
        .as_ref()
        .map_or_else(|| Ok(given.clone()), |parent| parent.complete(given))?;
    let (cwd, repository) = find_place(spec, parent.as_ref())?;
    let repository = repository.as_ref();
    let checkout = match repository {
        Some(repository) => Checkout::of(repository).found_from(&cwd),
        None => Checkout::plain(&cwd)?,
    };
    let options = Options {
        command: spec.commands.concat(),
        ..spec.policy.clone()
    };
    let mut policy = load_for(&options, &checkout, &state)?;
    policy.prepare_for(&options.command)?;
    if let Some(name) = spec.env.keys().find(|name| policy.reserves(name)) {
        bail!("the run's env names {name}, which the policy has reserved since");
    }
    let (copied, scratch) = (repository.filter(|_| !spec.here), name_scratch(&state)?);
    let ledger = Ledger::open(&state, policy.ledger.url.as_ref())?;
    let (record, starting) = mint(spec, &policy, &state, &ledger, repository, parent.as_ref())?;
    failpoint::reached("minted");

    let id = record.attempt_id.clone();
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
    link_up(&mut manifest, spec, &policy, &cwd, parent.as_ref());
    warn_of_new_conversation(&manifest, spec, &policy, &state);
    let (pool, base) = (
        manifest.pool(&state),
        manifest.start_commit().map(str::to_owned),
    );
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
    let ignored = parent
        .as_ref()
        .and_then(|parent| parent.checkpoint.ignored.clone());
    let hand_over = || parent.map_or(Ok(None), |parent| parent.hand_over(&attempt, spec, &policy));
    let (mut dirs, kept_fork) = dirs
        .and_then(|dirs| Ok((dirs, hand_over()?)))
        .inspect_err(|_| drop(attempt.finish(failed(), Finishing::default(), Ok(None))))?;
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
                ignored: ignored.as_deref().map(Path::to_owned),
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
        spec: spec.clone(),
        kept_fork,
        policy,
        cwd,
        cgroup: scratch.cgroup,
        dirs,
        copy,
    })
}

fn find_place(spec: &RunSpec, parent: Option<&Parent>) -> Result<(PathBuf, Option<Repository>)> {
    let cwd = match (parent, &spec.repo) {
        // It may have begun in a directory that only its workspace has.
        (Some(parent), _) if parent.repository.is_some() => {
            return Ok((parent.directory.clone(), parent.repository.clone()));
        }
        (Some(Parent { directory, .. }), _) => {
            let worked = || format!("the earlier attempt worked in {}", directory.display());
            let now = directory.canonicalize().with_context(worked)?;
            // An attempt in a directory above it can have made that link.
            ensure!(
                now == *directory,
                "{}, which now leads to {}: `ams run --here` starts anew",
                worked(),
                now.display()
            );
            now
        }
        (None, Some(repo)) => repo
            .canonicalize()
            .with_context(|| format!("--repo {}", repo.display()))?,
        (None, None) => std::env::current_dir().context("the current directory is gone")?,
    };
    let repository = Repository::discover(&cwd)?;
    ensure!(
        repository.is_some() || spec.repo.is_none() || spec.here,
        "--repo {}: that is no git repository; add --here to work in it directly",
        cwd.display()
    );
    Ok((cwd, repository))
}

/// Also returns the lock without which the new row would look like an orphan's.
fn mint(
    spec: &RunSpec,
    policy: &Effective,
    state: &StateDir,
    ledger: &Ledger,
    repository: Option<&Repository>,
    parent: Option<&Parent>,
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
        base_commit: parent
            .map_or(&base, |parent| &parent.record.base_commit)
            .as_deref(),
        parent: parent.map(|parent| &parent.record.attempt_id),
        title: spec.title.as_ref(),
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
    let names = match &spec.steps[..] {
        [] => vec![record.program.clone(); spec.commands.len()],
        steps => steps.iter().map(|step| step.name.clone()).collect(),
    };
    let mut manifest = Manifest::new(record);
    manifest.steps = (names, 0);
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
