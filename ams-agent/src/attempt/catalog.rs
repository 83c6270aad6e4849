//! Finding an attempt, and taking charge of one that is not running.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::handle::Attempt;
use crate::control::{self, Order, Reply};
use crate::store::layout::StateDir;
use crate::store::ledger::{
    Asker, Ledger, LedgerError, Query, Request, RequestStatus, SharedLedger,
};
use crate::store::lock::{Lock, is_live};
use crate::store::manifest::Manifest;
use crate::store::manifest_file::{self, ManifestFile};
use crate::types::id::{AttemptId, RunId};
use crate::types::record::{Live, Record};
use crate::types::secret::SecretSource;
use crate::util::progress::wait_until;
use crate::util::text::some_of;
use crate::workspace::{Repository, path_key};

/// How long a supervisor may keep its lock once its record is final, or take to tell its status.
const SUPERVISOR_TIMEOUT: Duration = Duration::from_secs(3);

/// The state directory, and the ledger that the policy in force names.
pub struct Catalog {
    pub state: StateDir,
    pub ledger: SharedLedger,
    url: Option<SecretSource>,
    /// Where the caller is, or the repository that it named.
    place: PathBuf,
}

/// Whether "the latest" may be an attempt on another repository than the present one.
#[derive(Clone, Copy, PartialEq)]
pub enum Latest {
    Anywhere,
    OnlyHere,
}

/// What the record does not tell.
#[derive(Default)]
pub struct Remarks {
    /// What a reviewer should check.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

impl Remarks {
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.warnings.iter().chain(&self.notes)
    }
}

fn without_branch(name: &str) -> &str {
    let name = name.strip_prefix("refs/heads/").unwrap_or(name);
    name.strip_prefix("ams/").unwrap_or(name)
}

impl Catalog {
    pub fn open(state: StateDir, url: Option<SecretSource>) -> Result<Self> {
        let ledger = SharedLedger::new(Ledger::open(&state, url.as_ref())?);
        Ok(Self {
            state,
            ledger,
            url,
            place: ".".into(),
        })
    }

    /// With the ledger of a running `attempt`, which was started at `place`.
    pub(super) fn beside(attempt: &Attempt, place: PathBuf) -> Self {
        let url = attempt.manifest.read().ledger.clone();
        Self {
            state: attempt.state.clone(),
            ledger: attempt.ledger.clone(),
            url,
            place,
        }
    }

    /// Where no repository can be opened, there is no "here" to prefer.
    pub(super) fn here(&self) -> Option<Repository> {
        Repository::discover(&self.place).ok().flatten()
    }

    /// The worktree of `started`'s repository that the caller is in, else that one itself.
    pub(super) fn checkout(&self, started: Repository) -> Repository {
        let here = self
            .here()
            .filter(|here| here.common_dir() == started.common_dir());
        here.unwrap_or(started)
    }

    /// Whether the attempt's row belongs in this ledger.
    pub(super) fn keeps(&self, manifest: &Manifest) -> bool {
        manifest.ledger == self.url
    }

    /// The ledger's record, or the manifest's where the ledger has lost it.
    fn record(&self, ledger: &Ledger, id: &AttemptId) -> Result<Record> {
        match ledger.record(id) {
            Err(lost @ LedgerError::NoSuchAttempt(_)) => {
                let own = manifest_file::read(&self.state, id)?.filter(|own| self.keeps(own));
                Ok(own.ok_or(lost)?.record())
            }
            found => Ok(found?),
        }
    }

    /// An attempt by its id or its branch, a run's latest by the run's id, either by a unique prefix, or the latest of all.
    pub fn find(&self, name: Option<&str>, latest: Latest) -> Result<Record> {
        let ledger = self.ledger.lock();
        let newest = |run: Option<&RunId>, repository: Option<&str>| {
            let query = Query {
                run,
                repository,
                limit: Some(1),
                ..Query::default()
            };
            ledger.list(&query).map(|mut page| page.records.pop())
        };
        if let Some(name) = name.map(without_branch) {
            let exact = || self.record(&ledger, &name.parse()?);
            return exact().or_else(|error| {
                let Ok(run) = name.parse() else {
                    return Err(error);
                };
                // `x-a1` must not stand for `x-a12`.
                let may_be_prefix = name.parse::<AttemptId>().is_err();
                match newest(Some(&run), None)? {
                    None if may_be_prefix => match &ledger.starting_with(name)?[..] {
                        [] => Err(error),
                        [(id, count)] if *count == 1 || id.run.as_str().starts_with(name) => {
                            self.record(&ledger, id)
                        }
                        several => bail!(
                            "{name} could mean several attempts, such as {}: type more of it",
                            some_of(several.iter().map(|(id, _)| id))
                        ),
                    },
                    found => found.ok_or(error),
                }
            });
        }
        let here = match latest {
            Latest::Anywhere => self.here(),
            Latest::OnlyHere => Repository::discover(&self.place)
                .context("this repository's latest attempt is not known, so name one")?,
        };
        let found = match newest(None, here.map(|found| found.key()).as_deref())? {
            None if latest == Latest::Anywhere => newest(None, None)?,
            found => found,
        };
        found.context("there are no attempts here yet: `ams run -- COMMAND` makes one")
    }

    /// Like [`Self::find`], but an attempt that runs on this host goes before a later one.
    pub fn find_running(&self, name: Option<&str>) -> Result<Record> {
        let latest = self.find(name, Latest::OnlyHere)?;
        let (run, repository) = match name {
            Some(name) if !latest.run_id.as_str().starts_with(without_branch(name)) => {
                return Ok(latest);
            }
            Some(_) => (Some(&latest.run_id), None),
            None => (None, self.here().map(|found| found.key())),
        };
        let mut unfinished = self.ledger.lock().unfinished(repository.as_deref())?;
        unfinished.retain(|record| run.is_none_or(|run| record.run_id == *run));
        for record in &unfinished {
            if is_live(&self.state, &record.attempt_id)? {
                return Ok(record.clone());
            }
        }
        // Without its supervisor, an attempt's processes may still run.
        Ok(unfinished.into_iter().next().unwrap_or(latest))
    }

    /// A running attempt's own record, which has the refusals so far. Else the ledger's.
    pub fn current_record(&self, filed: Record) -> Record {
        match self.ask(&filed, Order::Status) {
            // Once it has ended, the ledger's final record follows when the work is saved.
            Some(Reply::Status(own)) if !own.status.is_final() => *own,
            _ => filed,
        }
    }

    /// `None` unless it runs on this host.
    pub fn live(&self, record: &Record) -> Result<Option<Live>> {
        let Some(Reply::Live(live)) = self.ask(record, Order::Live) else {
            return Ok(None);
        };
        Ok(Some(Live {
            waiting: self
                .awaited(record)?
                .iter()
                .map(|request| request.id.to_string())
                .collect(),
            ..live
        }))
    }

    /// The requests that it waits on, if it runs, the oldest first.
    pub fn awaited(&self, record: &Record) -> Result<Vec<Request>> {
        if record.status.is_final() {
            return Ok(Vec::new());
        }
        let mut requests = self.ledger.lock().requests_of(&Asker {
            attempt_id: Some(record.attempt_id.clone()),
            ..Asker::default()
        })?;
        requests.retain(|request| request.status == RequestStatus::Pending);
        Ok(requests)
    }

    /// Whom the requests of a running attempt are from.
    pub fn asker_of(&self, record: &Record) -> Result<Asker> {
        let id = &record.attempt_id;
        ensure!(
            !record.status.is_final(),
            "{id} has ended: leave out --attempt, to allow it for the repository"
        );
        let elsewhere = || Asker {
            attempt_id: Some(id.clone()),
            ..Asker::default()
        };
        Ok(manifest_file::read(&self.state, id)?
            .map_or_else(elsewhere, |manifest| manifest.asker()))
    }

    fn ask(&self, record: &Record, order: Order) -> Option<Reply> {
        let id = Some(&record.attempt_id).filter(|_| !record.status.is_final())?;
        let pending = control::send(&self.state, id, order).ok()??;
        pending.reply(Instant::now() + SUPERVISOR_TIMEOUT).ok()
    }

    /// What was said at its end about changed hooks, and about files that are not on its branch.
    pub fn remarks(&self, id: &AttemptId) -> Result<Remarks> {
        let manifest = manifest_file::read(&self.state, id)?;
        Ok(manifest.map_or_else(Remarks::default, |manifest| Remarks {
            warnings: manifest.warnings,
            notes: manifest.notes,
        }))
    }

    /// The name of the directory that it worked on. A record has no path, so only its own host knows.
    pub fn repository_name(&self, id: &AttemptId) -> Option<String> {
        // `ams show` says what is wrong with a manifest.
        let manifest = manifest_file::read(&self.state, id).ok()??;
        let place = manifest
            .policy
            .place
            .or(manifest.repository.map(|paths| paths.root))?;
        Some(place.file_name()?.display().to_string())
    }

    /// Takes charge of an attempt that is not running.
    pub(super) fn take(&self, id: &AttemptId) -> Result<Attempt> {
        let is_final = self.record(&self.ledger.lock(), id)?.status.is_final();
        let mut taken = None;
        let limit = if is_final {
            SUPERVISOR_TIMEOUT
        } else {
            Duration::ZERO
        };
        wait_until(limit, || {
            taken = self.try_take(id)?;
            anyhow::Ok(taken.is_some())
        })?;
        match taken {
            Some(attempt) => Ok(attempt),
            None if is_final => bail!("another ams is working on {id}: try again when it is done"),
            None => bail!("{id} is still running: wait for it, or `ams stop {id}`"),
        }
    }

    /// `None` if another process is in charge.
    pub(super) fn try_take(&self, id: &AttemptId) -> Result<Option<Attempt>> {
        let absent = || {
            format!(
                "this host has no more than the record of {id}: it ran elsewhere, or `ams gc` cleared it"
            )
        };
        ensure!(self.state.has(id), absent());
        let Some(lock) = Lock::try_take(&self.state, id)? else {
            return Ok(None);
        };
        let manifest = ManifestFile::open(&self.state, id, lock)?.with_context(absent)?;
        let url = manifest.read().ledger.clone();
        let ledger = match url == self.url {
            true => self.ledger.clone(),
            false => SharedLedger::new(Ledger::open(&self.state, url.as_ref())?),
        };
        let filed = ledger.lock().record(id);
        let mut must_restore = matches!(filed, Err(LedgerError::NoSuchAttempt(_)));
        match filed {
            Ok(filed) => {
                manifest.catch_up(filed.clone());
                let record = manifest.read().record();
                // A merge or a discard changed the manifest, and did not get as far as the ledger.
                if filed.status.is_final() && filed != record {
                    ledger.lock().update(&record)?;
                }
            }
            // The work can be saved without the ledger.
            Err(LedgerError::NoSuchAttempt(_)) => {}
            Err(LedgerError::Server(_)) if manifest.read().end.is_some() => {}
            Err(error) => return Err(error.into()),
        }
        if let Some(here) = self
            .here()
            .filter(|here| manifest.read().has_moved_to(here))
        {
            manifest.update(|manifest| manifest.move_to(&here))?;
            must_restore = true;
        }
        if must_restore {
            let manifest = manifest.read();
            let key = manifest
                .repository
                .as_ref()
                .map(|paths| path_key(&paths.common_dir, None));
            let tenant = manifest.policy.tenant.as_deref();
            ledger
                .lock()
                .restore(&manifest.record(), tenant, &key.unwrap_or_default())?;
        }
        Ok(Some(Attempt {
            id: id.clone(),
            state: self.state.clone(),
            ledger,
            manifest,
        }))
    }
}
