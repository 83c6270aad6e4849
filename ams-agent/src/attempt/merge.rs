//! `ams merge`: the gates, in order.
//!
//! They come from the attempt's manifest and from the policy in force. The record relaxes none.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::catalog::Catalog;
use super::chain::{reverted_relative, settle};
use super::checks::{Check, Checks};
use super::handle::Attempt;
use super::schema_gate::judge;
use crate::enforcer::client::Link;
use crate::types::id::AttemptId;
use crate::types::record::{Outcome, Record};
use crate::types::review::Review;
use crate::util::failpoint;
use crate::util::progress::with_progress;
use crate::workspace::{At, Landing, Merge, MergeTarget, Repository, WorkspaceError};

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
struct NotMerged(String);

fn refuse<T>(reason: String) -> Result<T> {
    Err(NotMerged(reason).into())
}

pub fn merge(
    catalog: &Catalog,
    id: &AttemptId,
    options: MergeOptions,
    link: &mut Link,
) -> Result<Merged> {
    use WorkspaceError::{
        Conflict, DirtyCheckout, InTheWay, Locked, Moved, Unfiltered, Unfinished,
    };
    let attempt = Arc::new(catalog.take(id)?);
    attempt.recover(link)?;
    let done = |message| {
        Ok(Merged {
            record: attempt.record(),
            message,
        })
    };
    if let Some(outcome) = attempt.record().outcome {
        return done(format!("{id} is already {outcome}"));
    }
    // A schema that could not be compared counts as changed, so the gate stays shut.
    if let Err(error) = with_progress("looking at the database fork", || attempt.reclaim_fork()) {
        log::warn!("{error:#}");
    }
    done(match pass_gates(catalog, &attempt, options, link) {
        Ok((outcome, message)) => {
            // First, so that repeating a merge that was cut off settles the rest.
            if outcome == Outcome::Merged
                && let Err(error) = settle(catalog, &attempt.record())
            {
                log::warn!("not all attempts that {id} continued are marked as merged: {error:#}");
            }
            attempt.conclude(outcome).map(|()| message)?
        }
        Err(error) => match error.downcast_ref() {
            Some(
                Conflict { .. }
                | DirtyCheckout(_)
                | InTheWay(_)
                | Locked(_)
                | Moved
                | Unfiltered { .. }
                | Unfinished(_),
            ) => {
                format!("{error:#}")
            }
            _ => error.downcast::<NotMerged>()?.0,
        },
    })
}

fn pass_gates(
    catalog: &Catalog,
    attempt: &Arc<Attempt>,
    options: MergeOptions,
    link: &mut Link,
) -> Result<(Outcome, String)> {
    let (id, record) = (&attempt.id, attempt.record());
    let paths = attempt.manifest.read().repository.clone();
    let (Some(paths), Some(branch)) = (paths, &record.branch) else {
        return refuse(format!("{id} left no branch, so there is nothing to merge"));
    };
    let repository = catalog.checkout(paths.open()?);
    let tip = repository.branch_tip(branch)?;
    let tip =
        tip.with_context(|| format!("the branch {branch} is gone: `ams diff {id}` has its patch"))?;
    if let Some((reverted, base)) =
        reverted_relative(catalog, &record)?.zip(record.base_commit.as_ref())
    {
        return refuse(format!(
            "not merged: some of its work was reverted with {reverted}, and a merge would leave that out. `ams run -- git cherry-pick {base:.12}..{tip:.12}` makes an attempt with all of it"
        ));
    }
    let checks = Checks::load(attempt, &repository, options.policy)?;
    let review_schema = |rehearsed: Option<&Review>| {
        judge(
            id,
            &record.review(),
            rehearsed,
            checks.schema_gate(),
            options.approve_schema,
        )
        .map_or(Ok(()), refuse)
    };
    // One approval covers both, so they are shown together.
    if !checks.has(Check::Migrate) {
        review_schema(None)?;
    }

    let lock = || MergeTarget::lock(&repository);
    let target = with_progress("waiting for another merge in this repository", lock)?;
    let scratch = attempt.state.new_scratch().at(attempt.state.root())?;
    let scratch = &scratch.path().join("merge");
    let (landing, reverting) = {
        let manifest = attempt.manifest.read();
        (manifest.landing.clone(), manifest.reverting.clone())
    };
    let merge = match landing {
        // An earlier merge was interrupted before its health check had ended.
        Some(merge) if target.contains(&merge.after)? => merge,
        _ if target.contains(&tip)? => {
            return Ok((
                Outcome::Merged,
                format!("{} already has all of {branch}", target.name),
            ));
        }
        interrupted => {
            let merge = with_progress("computing the merge", || {
                target.check_clean(interrupted.as_ref())?;
                let landing = Landing::of(&repository, branch, &tip, scratch)?;
                target.check_filtered(&landing)?;
                target.commit(&landing)
            })?;
            for check in [Check::Migrate, Check::Validate] {
                match checks.run(check, &merge.after, link)? {
                    Err(failure) => {
                        return refuse(format!(
                            "{failure}, so {branch} is not merged and nothing was changed"
                        ));
                    }
                    Ok(Some(rehearsed)) => review_schema(Some(&rehearsed))?,
                    Ok(None) => {}
                }
            }
            let begin = || {
                anyhow::Ok(
                    attempt
                        .manifest
                        .update(|manifest| manifest.landing = Some(merge.clone()))?,
                )
            };
            with_progress("updating the checkout", || {
                target.land(&merge, &format!("merge {branch}"), begin)
            })?;
            failpoint::reached("landed");
            merge
        }
    };
    describe(attempt, &repository, &merge);
    let unchecked = || {
        format!(
            "{branch} has landed, but is not known to be healthy: `ams merge {id}` goes on from here"
        )
    };
    let (revert, failure) = reverting.unzip();
    let failure = match failure {
        None => checks
            .run(Check::Health, &merge.after, link)
            .with_context(unchecked)?
            .err(),
        known => known,
    };
    let Some(failure) = failure else {
        let size = attempt
            .record()
            .changes
            .map(|changes| format!(": {changes}"));
        let message = format!(
            "merged {branch} into {}{}",
            target.name,
            size.unwrap_or_default()
        );
        return Ok((Outcome::Merged, message));
    };
    if !revert.map_or(Ok(false), |revert| target.contains(&revert.after))? {
        let revert = || {
            let revert =
                target.commit_revert(&merge, &format!("Revert {branch}\n\n{failure}."), scratch)?;
            let note = Some((revert.clone(), failure.clone()));
            let begin = || {
                anyhow::Ok(
                    attempt
                        .manifest
                        .update(|manifest| manifest.reverting = note)?,
                )
            };
            target.land(&revert, &format!("revert {branch}"), begin)
        };
        with_progress("reverting", revert).with_context(unchecked)?;
    }
    Ok((
        Outcome::Reverted,
        format!("{failure}, so a commit on {} reverts {branch}", target.name),
    ))
}

/// From now on the stored patch is what landed.
fn describe(attempt: &Attempt, repository: &Repository, Merge { before, after }: &Merge) {
    let saved = attempt.manifest.read().saved.clone().unwrap_or_default();
    if (saved.base.as_ref(), saved.commit.as_ref()) != (Some(before), Some(after))
        && let Some(warning) = attempt.describe(repository, before, after)
    {
        log::warn!("{warning}");
    }
}
