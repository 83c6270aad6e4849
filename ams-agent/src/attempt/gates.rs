//! What an attempt's branch must pass before `ams merge` or `ams push` takes it.
//!
//! The gates come from the attempt's manifest and from the policy in force. The record relaxes none.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::catalog::Catalog;
use super::chain::reverted_relative;
use super::checks::{Check, Checks};
use super::handle::Attempt;
use super::schema_gate::judge;
use crate::enforcer::client::Link;
use crate::types::id::AttemptId;
use crate::types::record::{Record, Status};
use crate::types::review::Review;
use crate::util::progress::with_progress;
use crate::util::text::counted;
use crate::workspace::{Repository, WorkspaceError};

#[derive(Clone, Copy)]
pub struct LandingOptions<'a> {
    pub policy: Option<&'a Path>,
    pub approve_schema: bool,
    pub squash: bool,
    pub message: Option<&'a str>,
}

/// Its verb, and that verb's past.
pub type Action = (&'static str, &'static str);

/// A gate said no, and nothing was changed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refused(String);

pub fn refuse<T>(reason: String) -> Result<T> {
    Err(Refused(reason).into())
}

/// The words of a refusal. Any other error stays one.
pub fn refusal_in(error: anyhow::Error) -> Result<String> {
    use WorkspaceError::{Conflict, InTheWay, Locked, Moved, Rejected, Unfiltered, Unfinished};
    match error.downcast_ref() {
        Some(
            Conflict { .. }
            | InTheWay(_)
            | Locked(_)
            | Moved
            | Rejected(_)
            | Unfiltered { .. }
            | Unfinished(_),
        ) => Ok(format!("{error:#}")),
        _ => Ok(error.downcast::<Refused>()?.0),
    }
}

/// Takes charge of the attempt, with all that it did saved and compared.
pub fn take_recovered(catalog: &Catalog, id: &AttemptId, link: &mut Link) -> Result<Arc<Attempt>> {
    let attempt = Arc::new(catalog.take(id)?);
    attempt.recover(link)?;
    // A schema that could not be compared counts as changed, so the gate stays shut.
    if attempt.record().outcome.is_none()
        && let Err(error) = with_progress("looking at the database fork", || attempt.reclaim_fork())
    {
        log::warn!("{error:#}");
    }
    Ok(attempt)
}

pub struct Gates {
    pub repository: Repository,
    pub branch: String,
    pub tip: String,
    pub title: Option<String>,
    pub checks: Checks,
    record: Record,
    action: Action,
    approve_schema: bool,
}

impl Gates {
    /// Passes those that need no merged code.
    pub fn open(
        catalog: &Catalog,
        attempt: &Arc<Attempt>,
        options: LandingOptions,
        action @ (verb, done): Action,
    ) -> Result<Self> {
        let (id, record) = (&attempt.id, attempt.record());
        let paths = attempt.manifest.read().repository.clone();
        let (Some(paths), Some(branch)) = (paths, record.branch.clone()) else {
            return refuse(format!(
                "{id} left no branch, so there is nothing to {verb}"
            ));
        };
        let repository = catalog.checkout(paths.open()?);
        let tip = repository.branch_tip(&branch)?;
        let tip = tip.with_context(|| {
            format!("the branch {branch} is gone: `ams diff {id}` has its patch")
        })?;
        if let Some((reverted, base)) =
            reverted_relative(catalog, &record)?.zip(record.base_commit.as_ref())
        {
            return refuse(format!(
                "not {done}: some of its work was reverted with {reverted}, and a merge would leave that out. `ams run -- git cherry-pick {base:.12}..{tip:.12}` makes an attempt with all of it"
            ));
        }
        if record.status != Status::Succeeded {
            log::warn!(
                "warning: {id} {}, so its work may be unfinished",
                record.ending()
            );
        }
        let gates = Self {
            checks: Checks::load(attempt, &repository, options.policy)?,
            title: record.title.as_ref().map(ToString::to_string),
            approve_schema: options.approve_schema,
            repository,
            branch,
            tip,
            record,
            action,
        };
        // One approval covers both, so they are shown together.
        if !gates.checks.has(Check::Migrate) {
            gates.review_schema(None)?;
        }
        Ok(gates)
    }

    fn review_schema(&self, rehearsed: Option<&Review>) -> Result<()> {
        let (id, gate) = (&self.record.attempt_id, self.checks.schema_gate());
        judge(
            id,
            &self.record.review(),
            rehearsed,
            gate,
            self.approve_schema,
            self.action,
        )
        .map_or(Ok(()), refuse)
    }

    /// Runs `checks` on the `merged` commit.
    pub fn pass(&self, checks: &[Check], merged: &str, link: &mut Link) -> Result<()> {
        for check in checks {
            match self.checks.run(*check, merged, link)? {
                Err(failure) => {
                    return refuse(format!(
                        "{failure}, so {} is not {} and nothing was changed",
                        self.branch, self.action.1
                    ));
                }
                Ok(Some(rehearsed)) => self.review_schema(Some(&rehearsed))?,
                Ok(None) => {}
            }
        }
        Ok(())
    }

    pub fn warn_of_unsigned(&self, tip: &str, known: &str) {
        match self.repository.unsigned_commits(tip, known) {
            Ok(0) => {}
            Ok(count) => log::warn!(
                "warning: your git signs, and this brings {}: an attempt has no key, and --squash makes one signed commit of its work",
                counted(count as u64, "unsigned commit")
            ),
            Err(error) => {
                log::warn!("warning: it is not known whether all these commits are signed: {error}")
            }
        }
    }
}
