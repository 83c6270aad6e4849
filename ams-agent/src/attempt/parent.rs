//! The attempt that `ams continue` goes on from: whether it can, and with which options.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::catalog::{Catalog, Latest};
use super::handle::Attempt;
use super::session;
use super::spec::{Continuing, RunSpec};
use crate::enforcer::client::Link;
use crate::policy::{Options, Policy, resuming};
use crate::store::checkpoint::Checkpoint;
use crate::store::layout::StateDir;
use crate::types::id::AttemptId;
use crate::types::record::{Outcome, Record};
use crate::util::path::StoredPath;
use crate::util::text::some_of;
use crate::workspace::Repository;

/// It is held until the next attempt has its checkpoint, so that no merge or discard comes between.
pub struct Parent {
    pub attempt: Attempt,
    pub record: Record,
    pub checkpoint: Checkpoint,
    /// Where the next attempt starts.
    pub directory: PathBuf,
    /// `None` if it worked in place.
    pub repository: Option<Repository>,
    /// The commit with the chain's work so far, if there is any.
    pub work: Option<String>,
}

impl Parent {
    /// `None` for an attempt that continues none.
    pub fn take(spec: &RunSpec, link: &mut Link) -> Result<Option<Self>> {
        let Some(Continuing { name, .. }) = &spec.continues else {
            return Ok(None);
        };
        let policy = Policy::named_by(&spec.policy)?;
        let catalog = Catalog::open(StateDir::from_env()?, policy.ledger.url)?;
        let found = catalog.find(name.as_deref(), Latest::OnlyHere)?;
        let id = &found.attempt_id;
        let lost = |why: &str| {
            format!(
                "{id} cannot be continued: {why}. {}",
                remains(&catalog, &found)
            )
        };
        match found.outcome {
            Some(outcome) => bail!(lost(&format!(
                "it is {outcome}, and its checkpoint went with that"
            ))),
            None if !catalog.state.has(id) => {
                bail!(lost(
                    "it ran on another host, or `ams gc` has cleared its checkpoint"
                ))
            }
            None => {}
        }
        let attempt = catalog.take(id)?;
        let unsaved = || format!("{id} cannot be continued until `ams gc` has saved its work");
        attempt.recover(link).with_context(unsaved)?;
        // Until the comparison is made, its schema counts as changed.
        if let Err(error) = attempt.reclaim_fork() {
            log::warn!("{error:#}");
        }
        let (record, manifest) = (attempt.record(), attempt.manifest.read());
        let checkpoint = manifest
            .checkpoint
            .clone()
            .filter(|_| record.outcome.is_none());
        let checkpoint = checkpoint.with_context(|| lost("it has no checkpoint"))?;
        if let Some(session) = checkpoint.session.as_ref().filter(|kept| kept.has_files) {
            let is_there = catalog.state.session(&session.name).exists();
            ensure!(is_there, lost("its conversation was cleared with age"));
        }
        let mut directory = checkpoint.directory.to_path_buf();
        // Outside a repository, the latest attempt may be of any directory.
        ensure!(
            name.is_some()
                || catalog.here().is_some()
                || std::env::current_dir().is_ok_and(|here| here == directory),
            "the latest attempt began in {}, and not here: `ams continue {id}` goes on with it, and `ams list` has the others",
            directory.display()
        );
        let (mut repository, mut work) = (None, None);
        if let Some(paths) = &manifest.repository {
            let opened = paths.open()?;
            let saved = manifest
                .saved
                .as_ref()
                .and_then(|saved| saved.commit.clone());
            if let Some(saved) = saved.or(checkpoint.earlier_work.clone()) {
                let tip = opened.branch_tip(&id.branch())?;
                let tip = tip.or(opened.has_commit(&saved)?.then(|| saved.clone()));
                let tip = tip.with_context(|| {
                    format!("{id} cannot be continued: the repository no longer has its commit. `ams diff {id}` has its patch")
                })?;
                if tip != saved {
                    log::info!(
                        "{} has changed since {id} ended, and is taken as it is now",
                        id.branch()
                    );
                }
                work = Some(tip);
            }
            let inside = directory.strip_prefix(manifest.first_root().unwrap_or(&paths.root));
            directory =
                PathBuf::from_iter(opened.root().iter().chain(inside.unwrap_or("".as_ref())));
            repository = Some(opened);
        }
        drop(manifest);
        Ok(Some(Self {
            attempt,
            record,
            checkpoint,
            directory,
            repository,
            work,
        }))
    }

    /// What was `given`, on top of what the parent had.
    pub fn complete(&self, given: &RunSpec) -> Result<RunSpec> {
        let (id, kept) = (&self.record.attempt_id, &self.checkpoint.options);
        let (mut spec, choice) = (given.clone(), self.attempt.manifest.read().policy.clone());
        if spec.commands.is_empty() {
            spec.commands = vec![self.resume()?];
        }
        spec.run_id = Some(id.run.clone());
        spec.title = spec.title.or(self.record.title.clone());
        spec.here = self.repository.is_none();
        spec.policy.tenant = choice.tenant;
        if let Some(repository) = &self.repository {
            spec.policy.base = self.work.clone().or(self.record.base_commit.clone());
            // With the first work they have gone to the branch.
            let lacks_edits = kept.dirty && self.work.is_none();
            spec.dirty = lacks_edits && repository.head()? == spec.policy.base;
            if spec.dirty {
                log::info!("{id} left no work, so --dirty takes your edits as they are now");
            } else if lacks_edits {
                log::warn!("the edits that --dirty gave {id} are left out, since HEAD has moved");
            }
        }
        if given
            .continues
            .as_ref()
            .is_some_and(|how| how.resets_options)
        {
            return Ok(spec);
        }
        let paths =
            |paths: &[StoredPath]| Vec::from_iter(paths.iter().map(|path| path.to_path_buf()));
        let own = spec.policy;
        spec.policy = Options {
            policy: own.policy.or(choice.file.as_deref().map(Path::to_owned)),
            allow: joined(choice.allow, own.allow),
            presets: joined(choice.presets, own.presets),
            env: joined(kept.env.clone(), own.env),
            read: joined(paths(&choice.read), own.read),
            write: joined(paths(&kept.write), own.write),
            // These two exclude each other.
            permissive: own.permissive || kept.permissive && !own.ask,
            ask: own.ask || kept.ask && !own.permissive,
            ..own
        };
        spec.timeout = spec.timeout.or(kept.timeout);
        spec.no_db |= kept.no_db;
        spec.fail_on_refusal |= kept.fail_on_refusal;
        let is_given = |name: &String| {
            given
                .policy
                .env
                .iter()
                .any(|text| text.split('=').next() == Some(name))
        };
        let withheld = Vec::from_iter(kept.withheld.iter().filter(|name| !is_given(name)));
        // It may have named the server that a key is meant for.
        ensure!(
            withheld.is_empty(),
            "give --env again for {}, or --reset-options: ams stores no value that seems to be a credential",
            some_of(withheld)
        );
        Ok(spec)
    }

    fn resume(&self) -> Result<Vec<OsString>> {
        let id = &self.record.attempt_id;
        let Checkpoint {
            resume, session, ..
        } = &self.checkpoint;
        let resume = resume.as_ref().with_context(|| format!("{id} ran no agent that ams knows, so give a command: `ams continue {id} -- COMMAND`"))?;
        let files = session
            .as_ref()
            .map(|kept| session::files(&self.attempt.state, kept));
        Ok(resuming(resume, &files.transpose()?.unwrap_or_default()))
    }
}

/// The later of two that are the same stays, since the last `--env` of a name wins.
fn joined<T: PartialEq>(mut earlier: Vec<T>, later: Vec<T>) -> Vec<T> {
    earlier.retain(|item| !later.contains(item));
    earlier.extend(later);
    earlier
}

/// What can still be had of an attempt that cannot be continued.
fn remains(catalog: &Catalog, record: &Record) -> String {
    let id = &record.attempt_id;
    let is_open = |earlier: &AttemptId| {
        let filed = catalog.ledger.lock().record(earlier);
        filed.is_ok_and(|filed| filed.outcome.is_none())
    };
    let code = match (record.outcome, &record.branch) {
        (Some(Outcome::Merged), _) => {
            "`ams run` starts from your checkout, which has its work".into()
        }
        (Some(Outcome::Discarded), Some(_)) => format!("`ams diff {id}` has its patch"),
        (_, Some(branch)) => format!("`ams run --base {branch}` starts from its code alone"),
        (_, None) => format!("It left no branch, and `ams show {id}` has its record"),
    };
    match record.parent.as_ref().filter(|earlier| is_open(earlier)) {
        Some(earlier) => {
            format!("{code}, and `ams continue {earlier}` goes on from the attempt before")
        }
        None => code,
    }
}
