//! Taking charge of an attempt whose supervisor is gone: to finish, merge or discard it.

use std::rc::Rc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::finish::{Closing, Ending, Finished};
use crate::database::fork;
use crate::sandbox::scratch::{self, Scratch};
use crate::sandbox::script::reclaim_cgroup;
use crate::store::layout::StateDir;
use crate::store::ledger::Ledger;
use crate::store::manifest::{Dossier, Origin};
use crate::types::id::AttemptId;
use crate::types::record::{Denied, Outcome, Record, Status};
use crate::types::secret::SecretSource;
use crate::util::progress::with_progress;
use crate::workspace::{Discarded, Saved, remove_tree};

/// The key of the note by which an attempt's database fork is found.
pub const FORK: &str = "database";
/// How long a supervisor may take to exit once its record is final.
const EXIT_WAIT: Duration = Duration::from_secs(3);

/// The state directory, and the ledger that the policy in force names.
pub struct Archive {
    pub state: StateDir,
    pub ledger: Rc<Ledger>,
    url: Option<SecretSource>,
}

impl Archive {
    pub fn open(state: StateDir, url: Option<SecretSource>) -> Result<Self> {
        let ledger = Rc::new(Ledger::open(&state, url.as_ref())?);
        Ok(Self { state, ledger, url })
    }

    pub(super) fn dossier(&self, id: &AttemptId) -> Result<Dossier> {
        Dossier::open(&self.state, id)?.with_context(|| {
            format!("this host has no more than the record of {id}: it ran elsewhere, or `ams gc` cleared it")
        })
    }

    /// Takes charge of an attempt that is not running.
    pub(super) fn take(&self, id: &AttemptId) -> Result<Past<'_>> {
        let is_final = self.ledger.record(id)?.status.is_final();
        let dossier = self.dossier(id)?;
        if !wait(if is_final { EXIT_WAIT } else { Duration::ZERO }, || {
            dossier.try_lock()
        })? {
            ensure!(
                is_final,
                "{id} is still running: wait for it, or `ams stop {id}`"
            );
            bail!("another ams is working on {id}: try again when it is done");
        }
        self.past(id, dossier)
    }

    /// `dossier` must be locked.
    pub(super) fn past(&self, id: &AttemptId, dossier: Dossier) -> Result<Past<'_>> {
        let origin: Option<Origin> = dossier.read("origin")?;
        let ledger = match &origin {
            Some(origin) if origin.ledger != self.url => {
                Rc::new(Ledger::open(&self.state, origin.ledger.as_ref())?)
            }
            _ => self.ledger.clone(),
        };
        let record = match (ledger.record(id), dossier.read::<Record>("ended")?) {
            (Ok(filed), _) if filed.status.is_final() => filed,
            // The supervisor knew how it ended, and could not file that.
            (_, Some(ended)) => ended,
            (filed, None) => filed?,
        };
        Ok(Past {
            state: &self.state,
            ledger,
            dossier,
            origin,
            record,
        })
    }
}

pub(super) fn wait(limit: Duration, done: impl Fn() -> Result<bool>) -> Result<bool> {
    let deadline = Instant::now() + limit;
    while !done()? {
        if Instant::now() >= deadline {
            return Ok(false);
        }
        sleep(Duration::from_millis(10));
    }
    Ok(true)
}

pub struct Past<'a> {
    pub state: &'a StateDir,
    ledger: Rc<Ledger>,
    pub dossier: Dossier,
    /// `None` if the supervisor died before it made anything.
    pub origin: Option<Origin>,
    pub record: Record,
}

impl Past<'_> {
    pub fn id(&self) -> &AttemptId {
        &self.record.attempt_id
    }

    pub fn gate_name(&self) -> String {
        format!("gate-{}", self.id())
    }

    pub fn needs_finishing(&self) -> bool {
        !self.record.status.is_final() || scratch::marker(self.state, self.id()).exists()
    }

    /// Ends whatever still runs. Until then, the workspace is not safe to touch.
    fn end_processes(&self) -> Result<()> {
        if let Some(scratch) = Scratch::noted(&self.dossier)? {
            reclaim_cgroup(&scratch.token).context("its processes cannot be ended")?;
        }
        Ok(())
    }

    /// Does what the supervisor, or an interrupted merge, left undone.
    pub fn finish(&mut self) -> Result<Finished> {
        self.end_processes()?;
        let Self {
            state,
            record,
            origin,
            ..
        } = &*self;
        let mut ending = Ending::bare(record.status, record.exit_code);
        (ending.denied, ending.schema_changes) =
            (record.denied.clone(), record.schema_changes.clone());
        if !record.status.is_final() {
            ending.status = Status::Interrupted;
            let fork = self.dossier.read::<Value>(FORK)?;
            ending.schema_changes = fork.as_ref().map(fork::known_changes).unwrap_or_default();
            let events = state.evidence(self.id()).read_events();
            events.for_each(|event| Denied::tally(&mut ending.denied, &event));
        }
        let workspace = origin.as_ref().map_or(Ok(None), |origin| {
            let pool = origin.pool(state);
            remove_tree(&pool.slot(&self.gate_name()))?;
            match origin.reopen_workspace(state, &record.workspace_id) {
                Err(_) if !pool.slot(&record.workspace_id).exists() => Ok(None),
                opened => opened,
            }
        });
        let closing = Closing {
            state,
            ledger: &self.ledger,
            dossier: &self.dossier,
            quiet: false,
        };
        let finished = match workspace {
            Ok(workspace) => closing.close(record.clone(), ending, Ok(workspace.as_ref())),
            Err(error) => closing.close(record.clone(), ending, Err(error)),
        };
        self.record = finished.record.clone();
        ensure!(finished.complete, "{}", finished.warnings.join("\n"));
        Ok(finished)
    }

    pub fn finish_if_needed(&mut self) -> Result<()> {
        if self.needs_finishing() {
            self.finish()?;
        }
        Ok(())
    }

    /// Removes the database fork unless it is to be kept, and returns what went. If its schema was
    /// never compared, that is done first.
    pub fn reclaim_fork(&mut self) -> Result<Option<String>> {
        let Some(note) = self.dossier.read::<Value>(FORK)? else {
            return Ok(None);
        };
        let save = |note| self.dossier.note(FORK, &note);
        let known = fork::known_changes(&note);
        let reclaimed = fork::reclaim(note, self.record.outcome.is_some(), &save);
        let changes = reclaimed
            .as_ref()
            .map_or(known, |done| done.changes.clone());
        if self.record.schema_changes != changes {
            self.record.schema_changes = changes;
            self.file()?;
        }
        Ok(reclaimed?.removed)
    }

    fn file(&self) -> Result<()> {
        self.dossier.note("ended", &self.record)?;
        Ok(self.ledger.update(&self.record)?)
    }

    pub fn settle(&mut self, outcome: Outcome) -> Result<()> {
        self.record.outcome = Some(outcome);
        self.file()?;
        let left = format!(
            "{} is {outcome}, but its database fork waits for `ams gc`",
            self.id()
        );
        let reclaimed = with_progress("removing the database fork", false, || self.reclaim_fork());
        reclaimed.map(drop).context(left)
    }

    /// Deletes the work, even if it could never be saved.
    pub fn discard(&mut self) -> Result<Discarded> {
        if self.finish_if_needed().is_err() {
            self.end_processes()?;
            if let Some(origin) = &self.origin {
                let slot = origin.pool(self.state).slot(&self.record.workspace_id);
                with_progress("removing the workspace", false, || remove_tree(&slot))?;
            }
            self.dossier.note("saved", &self.saved()?)?;
            self.finish()?;
        }
        let discarded = with_progress("deleting the work", false, || self.delete_work())?;
        self.dossier.note("saved", &Saved::default())?;
        // Once merged, only the leftovers are discarded.
        let merged = self
            .record
            .outcome
            .filter(|outcome| *outcome == Outcome::Merged);
        self.settle(merged.unwrap_or(Outcome::Discarded))?;
        Ok(discarded)
    }

    pub fn saved(&self) -> Result<Saved> {
        Ok(self.dossier.read("saved")?.unwrap_or_default())
    }

    fn delete_work(&self) -> Result<Discarded> {
        let saved = self.saved()?;
        // A repository that is gone has taken its branches with it.
        let repository = self
            .origin
            .as_ref()
            .and_then(|origin| origin.open_repository().ok()?);
        let discarded = repository
            .map(|repository| repository.delete_work(self.id(), &saved))
            .transpose()?;
        remove_tree(&self.state.evidence(self.id()).aside())?;
        Ok(discarded.unwrap_or_default())
    }
}
