//! `ams merge`: the gates, in order.
//!
//! They come from the attempt's dossier and from the policy in force. The record relaxes none.

use std::path::Path;

use anyhow::{Context, Result};

use super::checks::{Check, Checks};
use super::recover::{Archive, Past};
use crate::types::id::AttemptId;
use crate::types::record::{Outcome, Record};
use crate::types::settings::SchemaGate;
use crate::util::failpoint;
use crate::util::progress::with_progress;
use crate::workspace::{Merge, MergeTarget, Repository, WorkspaceError};

#[derive(Clone, Copy)]
pub struct MergeOptions<'a> {
    pub policy: Option<&'a Path>,
    pub approve_schema: bool,
}

pub struct Merged {
    /// Its outcome tells whether the work landed.
    pub record: Record,
    pub message: String,
}

/// A gate said no, and nothing was changed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

fn refuse<T>(reason: String) -> Result<T> {
    Err(Refusal(reason).into())
}

impl Archive {
    pub fn merge(&self, id: &AttemptId, options: MergeOptions) -> Result<Merged> {
        use WorkspaceError::{Conflict, DirtyCheckout, InTheWay, Moved, Unfinished};
        let mut past = self.take(id)?;
        past.finish_if_needed()?;
        let message = match past.record.outcome {
            Some(outcome) => format!("{id} is already {outcome}"),
            None => {
                // A schema that could not be compared counts as changed, so the gate stays shut.
                let reclaim = || past.reclaim_fork();
                if let Err(error) = with_progress("looking at the database fork", false, reclaim) {
                    log::warn!("{error:#}");
                }
                match pass_gates(&past, options) {
                    Ok((outcome, message)) => past.settle(outcome).map(|()| message)?,
                    Err(error) => match error.downcast_ref() {
                        Some(
                            Conflict { .. }
                            | DirtyCheckout(_)
                            | InTheWay(_)
                            | Moved
                            | Unfinished(_),
                        ) => {
                            format!("{error:#}")
                        }
                        _ => error.downcast::<Refusal>()?.0,
                    },
                }
            }
        };
        Ok(Merged {
            record: past.record,
            message,
        })
    }
}

fn pass_gates(past: &Past, options: MergeOptions) -> Result<(Outcome, String)> {
    let (id, branch) = (past.id(), past.id().branch());
    let Some(origin) = past
        .origin
        .as_ref()
        .filter(|_| past.record.branch.is_some())
    else {
        return refuse(format!("{id} left no branch, so there is nothing to merge"));
    };
    let repository = checkout(origin.open_repository()?.context("it has no repository")?);
    let tip = repository.branch_tip(&branch)?;
    let tip =
        tip.with_context(|| format!("the branch {branch} is gone: `ams diff {id}` has its patch"))?;
    let checks = Checks::load(past, origin, &repository, options.policy)?;
    review_schema(past, &checks, options.approve_schema)?;

    let lock = || MergeTarget::lock(&repository);
    let target = with_progress("waiting for another merge in this repository", false, lock)?;
    let merge = match past.dossier.read::<Merge>("landing")? {
        // An earlier merge was interrupted before its health check had ended.
        Some(merge) if target.contains(&merge.after).unwrap_or(false) => merge,
        _ if target.contains(&tip)? => {
            return Ok((
                Outcome::Merged,
                format!("{} already has all of {branch}", target.name),
            ));
        }
        _ => {
            let merge = with_progress("computing the merge", false, || {
                target.check_clean()?;
                target.compute(&branch, &tip)
            })?;
            if let Some(failure) = checks.run(Check::Validate, &merge.after)? {
                return refuse(format!(
                    "{failure}, so {branch} is not merged and nothing was changed"
                ));
            }
            past.dossier.note("landing", &merge)?;
            with_progress("updating the checkout", false, || target.land(&merge))?;
            failpoint::reached("landed");
            merge
        }
    };
    let unchecked = || {
        format!(
            "{branch} has landed, but is not known to be healthy: `ams merge {id}` goes on from here"
        )
    };
    let Some(failure) = checks
        .run(Check::Health, &merge.after)
        .with_context(unchecked)?
    else {
        return Ok((
            Outcome::Merged,
            format!("merged {branch} into {}", target.name),
        ));
    };
    let message = format!("Revert {branch}\n\n{failure}.");
    let revert = || target.land(&target.compute_revert(&merge, &message)?);
    with_progress("reverting", false, revert).with_context(unchecked)?;
    Ok((
        Outcome::Reverted,
        format!("{failure}, so a commit on {} reverts {branch}", target.name),
    ))
}

/// The worktree of the attempt's repository that the caller is in, else the one it started from.
fn checkout(started: Repository) -> Repository {
    let here = Repository::discover(Path::new(".")).ok().flatten();
    here.filter(|here| here.common_dir() == started.common_dir())
        .unwrap_or(started)
}

fn review_schema(past: &Past, checks: &Checks, approved: bool) -> Result<()> {
    let noted = past
        .dossier
        .read::<Record>("ended")?
        .map(|record| record.schema_changes);
    let changes = noted.filter(|changes| !changes.is_empty());
    let changes = changes.as_ref().unwrap_or(&past.record.schema_changes);
    let gate = checks
        .both()
        .iter()
        .filter_map(|(gates, _)| gates.schema)
        .max();
    let (id, gate) = (past.id(), gate.unwrap_or_default());
    if changes.is_empty() || gate == SchemaGate::Allow {
        return Ok(());
    }
    log::warn!("{id} changed the schema of its database:");
    for change in changes {
        // One line each, whatever an object is called.
        log::warn!("  {}", crate::util::text::inert(&change.to_string()));
    }
    match gate {
        SchemaGate::Review if approved => Ok(()),
        SchemaGate::Review => refuse(format!(
            "not merged: if these are right, `ams merge {id} --approve-schema`"
        )),
        _ => refuse(
            "not merged: `database.schema_changes` is `deny`, in its policy or in the present one"
                .into(),
        ),
    }
}
