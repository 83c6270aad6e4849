//! `ams push`: a merge's gates, and then the branch goes to the origin.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::catalog::Catalog;
use super::chain::manifests_of;
use super::checks::Check;
use super::gates::{Gates, LandingOptions, refusal_in, refuse, take_recovered};
use super::handle::Attempt;
use crate::enforcer::client::Link;
use crate::policy::{Checkout, Effective, Remote, doubt_about_push, doubt_about_settings};
use crate::store::manifest::{Manifest, Push};
use crate::types::id::AttemptId;
use crate::types::record::Record;
use crate::util::progress::with_progress;
use crate::util::text::{counted, some_of};
use crate::workspace::{At, Landing, Lands, MergeTarget, Repository, Style, shown};

pub struct Pushed {
    pub branch: String,
    /// The branch that the checkout has, if any.
    pub target: Option<String>,
    pub origin: Option<Remote>,
}

/// `name` is the branch on the origin. The inner error is why nothing was pushed.
pub fn push(
    catalog: &Catalog,
    id: &AttemptId,
    name: Option<&str>,
    options: LandingOptions,
    link: &mut Link,
) -> Result<(Record, Result<Pushed, String>)> {
    let attempt = take_recovered(catalog, id, link)?;
    let pushed = match send(catalog, &attempt, name, options, link) {
        Ok(pushed) => Ok(pushed),
        Err(error) => Err(refusal_in(error)?),
    };
    Ok((attempt.record(), pushed))
}

fn send(
    catalog: &Catalog,
    attempt: &Arc<Attempt>,
    name: Option<&str>,
    options: LandingOptions,
    link: &mut Link,
) -> Result<Pushed> {
    let (id, record) = (&attempt.id, attempt.record());
    if let Some(outcome) = record.outcome {
        return refuse(format!("{id} is already {outcome}, so it is not pushed"));
    }
    let gates = Gates::open(catalog, attempt, options, ("push", "pushed"))?;
    let Gates {
        repository,
        branch,
        tip,
        checks,
        title,
        ..
    } = &gates;
    let name = name.unwrap_or(branch);
    ensure!(
        repository.is_branch_name(name)?,
        "{name:?} cannot be the name of a branch: give another to --branch"
    );
    check_origin(repository.root(), attempt, checks.policy())?;

    let target = with_progress("waiting for a merge in this repository", || {
        MergeTarget::lock(repository)
    })?;
    let scratch = attempt.state.new_scratch().at(attempt.state.root())?;
    let landing = with_progress("computing the merge", || {
        Landing::of(repository, branch, tip, &scratch.path().join("merge"))
    })?;
    if landing.lands == Lands::Nothing {
        return refuse(format!(
            "{} already has all of {branch}: push that with git",
            target.name
        ));
    }
    target.check_filtered(&landing)?;
    let merged = target.commit(&landing, Style::Unseen)?;
    gates.pass(
        &[Check::Migrate, Check::Validate, Check::Health],
        &merged.after,
        link,
    )?;

    let chain = manifests_of(catalog, &record)?;
    let commit = match options.squash {
        true => {
            // So that the answer to a review reaches the same pull request without force.
            let earlier = chain
                .iter()
                .filter_map(|manifest| manifest.pushed.as_ref())
                .find(|earlier| earlier.branch == name);
            let earlier = match earlier {
                Some(Push { commit, .. }) if repository.has_commit(commit)? => {
                    Some(commit.as_str())
                }
                _ => None,
            };
            let commit =
                target.squash_apart(&landing, earlier, options.message.or(title.as_deref()))?;
            if earlier == Some(&commit) {
                log::info!(
                    "origin/{name} has this work already, and ams never forces: for a new commit, give another --branch"
                );
            }
            commit
        }
        false => tip.clone(),
    };
    // The checks may have taken long, and an attempt in place may have run meanwhile.
    let origin = check_origin(repository.root(), attempt, checks.policy())?;
    let shared = landing.merge_base.as_deref();
    let unpushed = shared.map_or(Ok(0), |shared| repository.unpushed_commits(shared))?;
    repository.push(&commit, name)?;
    gates.warn_of_unsigned(&commit, &landing.before);
    tell_what_went(&chain, unpushed, branch);
    attempt.file(|manifest| {
        manifest.pushed = Some(Push {
            branch: name.to_owned(),
            commit,
        })
    })?;
    Ok(Pushed {
        branch: name.to_owned(),
        target: Some(target.name.clone()).filter(|name| name != "HEAD"),
        origin,
    })
}

fn tell_what_went(chain: &[Manifest], unpushed: u64, branch: &str) {
    let names = chain.iter().flat_map(Manifest::saved_edits);
    let edits = Vec::from_iter(names.map(|name| shown(name)));
    if !edits.is_empty() {
        log::info!(
            "your edits that --dirty took went along: {}",
            some_of(edits)
        );
    }
    if unpushed > 0 {
        log::info!(
            "the work is built on {} of yours that the origin did not have",
            counted(unpushed, "commit")
        );
    }
    let mut saved = chain.iter().filter_map(|manifest| manifest.saved.as_ref());
    if saved.any(|saved| saved.has_work_in_submodules()) {
        log::warn!("warning: its work in submodules is not pushed: push {branch} in each of them");
    }
}

/// Reads the repository's settings anew, and refuses any way that the operator has not accepted.
fn check_origin(root: &Path, attempt: &Attempt, policy: &Effective) -> Result<Option<Remote>> {
    let repository = Repository::open(root)?;
    let (urls, checkout) = (repository.push_urls()?, Checkout::of(&repository));
    ensure!(
        !urls.is_empty(),
        "the repository has no origin: `git remote add origin URL`"
    );
    let settings = [repository.push_settings(), repository.lfs_settings()?].concat();
    let mut doubts = Vec::new();
    for url in &urls {
        doubts.extend(doubt_about_push(&checkout, &attempt.state, policy, url)?);
    }
    doubts.extend(doubt_about_settings(
        &checkout,
        &attempt.state,
        policy,
        &settings,
    )?);
    match doubts.is_empty() {
        true => Ok(Remote::parse(&urls[0])),
        false => refuse(format!("not pushed: {}", doubts.join("\n"))),
    }
}
