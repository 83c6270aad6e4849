//! Finding, stopping and discarding an attempt.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::recover::{Archive, wait};
use crate::store::ledger::Query;
use crate::store::manifest::{Dossier, Origin, Process};
use crate::types::id::{AttemptId, RunId};
use crate::types::record::Record;
use crate::util::progress::with_progress;
use crate::workspace::{Discarded, Repository};

/// How long `ams stop` waits for the work to be saved.
const STOP_WAIT: Duration = Duration::from_secs(300);

/// Whether "the latest" may be an attempt on another repository than the present one.
#[derive(Clone, Copy, PartialEq)]
pub enum Latest {
    Anywhere,
    OnlyHere,
}

impl Archive {
    /// An attempt by its id, a run's latest by the run's id, or the latest of all.
    pub fn find(&self, name: Option<&str>, latest: Latest) -> Result<Record> {
        let newest = |query: Query| {
            let page = self.ledger.list(&Query {
                limit: Some(1),
                ..query
            });
            page.map(|mut page| page.records.pop())
        };
        if let Some(name) = name {
            let run = name.parse::<RunId>().ok();
            let exact = || anyhow::Ok(self.ledger.record(&name.parse()?)?);
            return exact().or_else(|error| {
                let of_run = run.as_ref().map(|run| {
                    newest(Query {
                        run: Some(run),
                        ..Query::default()
                    })
                });
                of_run.transpose()?.flatten().ok_or(error)
            });
        }
        let here = Repository::discover(Path::new("."))
            .ok()
            .flatten()
            .map(|found| found.key());
        let found = match newest(Query {
            repository: here.as_deref(),
            ..Query::default()
        })? {
            None if latest == Latest::Anywhere => newest(Query::default())?,
            found => found,
        };
        found.context("there are no attempts here yet: `ams run -- COMMAND` makes one")
    }

    /// What was said at its end about changed hooks, and about work that is not on its branch.
    pub fn warnings(&self, id: &AttemptId) -> Vec<String> {
        let dossier = Dossier::open(&self.state, id).ok().flatten();
        dossier
            .and_then(|dossier| dossier.read("warnings").ok()?)
            .unwrap_or_default()
    }

    /// Ends a running attempt, waits until its work is saved, and returns its final record.
    pub fn stop(&self, id: &AttemptId) -> Result<Record> {
        let dossier = self.dossier(id)?;
        if dossier.is_locked()? {
            let origin = dossier.read::<Origin>("origin")?;
            let supervisor = origin
                .context("it is only just starting: try again")?
                .supervisor;
            let pid = i32::try_from(supervisor.id).ok().and_then(Pid::from_raw);
            // Otherwise the lock is that of `ams gc`, or the supervisor is in another container.
            if let Some(pid) = pid.filter(|_| Process::find(supervisor.id) == supervisor) {
                match kill_process(pid, Signal::USR1) {
                    Err(rustix::io::Errno::SRCH) => {}
                    sent => sent.context("its supervisor cannot be signalled")?,
                }
            } else {
                let ended = wait(Duration::from_secs(5), || Ok(!dossier.is_locked()?))?;
                ensure!(
                    ended,
                    "the supervisor of {id} is not visible from here: stop it where it runs"
                );
            }
            let ended = || wait(STOP_WAIT, || Ok(!dossier.is_locked()?));
            let ended = with_progress("waiting for the work to be saved", false, ended)?;
            ensure!(
                ended,
                "{id} has not ended after {STOP_WAIT:?}: see `ams show {id}` later"
            );
        }
        let mut past = self.take(id)?;
        past.finish_if_needed()?;
        Ok(past.record)
    }

    /// Deletes the branch and the database fork.
    pub fn discard(&self, id: &AttemptId) -> Result<(Record, Discarded)> {
        let mut past = self.take(id)?;
        let discarded = past.discard()?;
        Ok((past.record, discarded))
    }
}
