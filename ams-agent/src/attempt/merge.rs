//! `ams merge`: the gates, the landing and the health check, in order.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::catalog::Catalog;
use super::chain::{manifests_of, settle};
use super::checks::Check;
use super::gates::{Gates, LandingOptions, refusal_in, take_recovered};
use super::handle::Attempt;
use crate::enforcer::client::Link;
use crate::types::id::AttemptId;
use crate::types::record::{Outcome, Record};
use crate::util::failpoint;
use crate::util::progress::with_progress;
use crate::workspace::{At, Landing, Merge, MergeTarget, Replaceable, Repository, Style};

pub struct Merged {
    /// Its outcome tells whether the work landed.
    pub record: Record,
    pub message: String,
}

pub fn merge(
    catalog: &Catalog,
    id: &AttemptId,
    options: LandingOptions,
    link: &mut Link,
) -> Result<Merged> {
    let attempt = take_recovered(catalog, id, link)?;
    let done = |message| {
        Ok(Merged {
            record: attempt.record(),
            message,
        })
    };
    if let Some(outcome) = attempt.record().outcome {
        return done(format!("{id} is already {outcome}"));
    }
    done(match land(catalog, &attempt, options, link) {
        Ok((outcome, message)) => {
            // First, so that repeating a merge that was cut off settles the rest.
            if outcome == Outcome::Merged
                && let Err(error) = settle(catalog, &attempt.record())
            {
                log::warn!("not all attempts that {id} continued are marked as merged: {error:#}");
            }
            attempt.conclude(outcome).map(|()| message)?
        }
        Err(error) => refusal_in(error)?,
    })
}

fn land(
    catalog: &Catalog,
    attempt: &Arc<Attempt>,
    options: LandingOptions,
    link: &mut Link,
) -> Result<(Outcome, String)> {
    let id = &attempt.id;
    let gates = Gates::open(catalog, attempt, options, ("merge", "merged"))?;
    let Gates {
        repository,
        branch,
        tip,
        checks,
        title,
        ..
    } = &gates;
    let lock = || MergeTarget::lock(repository);
    let target = with_progress("waiting for another merge in this repository", lock)?;
    let scratch = attempt.state.new_scratch().at(attempt.state.root())?;
    let scratch = &scratch.path().join("merge");
    let landing = attempt.manifest.read().landing.clone();
    let has_all = || {
        Ok((
            Outcome::Merged,
            format!("{} already has all of {branch}", target.name),
        ))
    };
    let merge = match landing {
        // An earlier merge was interrupted before its health check had ended.
        Some(merge) if target.contains(&merge.after)? => merge,
        _ if target.contains(tip)? => return has_all(),
        _ => {
            let style = match options.squash {
                true => Style::Squash(options.message.or(title.as_deref())),
                false => Style::Merge {
                    message: options.message,
                    title: title.as_deref(),
                },
            };
            target.check_finished()?;
            let landing = with_progress("computing the merge", || {
                Landing::of(repository, branch, tip, scratch)
            })?;
            target.check_filtered(&landing)?;
            let merge = target.commit(&landing, style)?;
            drop(landing);
            if merge.before == merge.after {
                return has_all();
            }
            gates.pass(&[Check::Migrate, Check::Validate], &merge.after, link)?;
            let begin = || {
                anyhow::Ok(attempt.manifest.update(|manifest| {
                    manifest.landing = Some(merge.clone());
                    // That was the verdict on a merge which has been undone.
                    manifest.reverting = None;
                })?)
            };
            let edits = given_edits(catalog, attempt, repository)?;
            with_progress("updating the checkout", || {
                target.land(&merge, &format!("merge {branch}"), &edits, begin)
            })?;
            failpoint::reached("landed");
            if !options.squash {
                gates.warn_of_unsigned(&merge.after, &merge.before);
            }
            merge
        }
    };
    describe(attempt, repository, &merge);
    let unchecked = || {
        format!(
            "{branch} has landed, but is not known to be healthy: `ams merge {id}` goes on from here"
        )
    };
    let (revert, failure) = attempt.manifest.read().reverting.clone().unzip();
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
            target.land(
                &revert,
                &format!("revert {branch}"),
                &Replaceable::default(),
                begin,
            )
        };
        with_progress("reverting", revert).with_context(unchecked)?;
        let edits = given_edits(catalog, attempt, repository)?;
        if let Err(error) = edits.put_back(repository) {
            let copies = edits.backup.display();
            log::warn!(
                "warning: not all your edits were put back: {error}; the rest are in {copies}"
            );
        }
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

/// What `--dirty` took from this checkout, for the attempt or for one that it continues.
fn given_edits(catalog: &Catalog, attempt: &Attempt, checkout: &Repository) -> Result<Replaceable> {
    let mut edits = Replaceable {
        backup: attempt.state.evidence(&attempt.id).replaced(),
        ..Replaceable::default()
    };
    for manifest in manifests_of(catalog, &attempt.record())? {
        let at = manifest.record().started_at;
        let paths = manifest.repository.as_ref();
        let is_here = paths.is_some_and(|paths| *paths.root == *checkout.root());
        let names = manifest.saved_edits().filter(|_| is_here);
        edits.given.extend(names.map(|name| (name.clone(), at)));
    }
    Ok(edits)
}
