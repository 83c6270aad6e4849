//! A chain of attempts: what each hands to the next, and what a decision on one means for the others.

use std::path::Path;

use anyhow::Result;

use super::catalog::Catalog;
use super::handle::Attempt;
use super::parent::Parent;
use super::session;
use super::spec::RunSpec;
use crate::database::Lease;
use crate::policy::Effective;
use crate::store::checkpoint::{Checkpoint, KeptOptions, Session};
use crate::store::layout::StateDir;
use crate::store::ledger::{Ledger, Query};
use crate::store::manifest::Manifest;
use crate::store::manifest_file;
use crate::types::id::AttemptId;
use crate::types::record::{Outcome, Record};
use crate::types::review::Review;
use crate::types::settings::Mode;
use crate::util::literals::seems_secret;
use crate::util::text::some_of;
use crate::workspace::{path_key, remove_tree};

/// Gives the manifest of a new attempt its checkpoint, and what the chain so far demands of a merge.
pub fn link_up(
    manifest: &mut Manifest,
    spec: &RunSpec,
    policy: &Effective,
    cwd: &Path,
    parent: Option<&Parent>,
) {
    let earlier = parent.map(|parent| &parent.checkpoint);
    let earlier_session = earlier.and_then(|earlier| earlier.session.as_ref());
    let mut paths = policy.session_paths();
    paths.extend(
        earlier_session
            .iter()
            .flat_map(|session| session.paths.clone()),
    );
    let session = (!paths.is_empty()).then(|| Session {
        name: match manifest.repository {
            Some(_) => manifest.id().to_string(),
            None => path_key(cwd, spec.policy.tenant.as_deref()),
        },
        paths: paths.into_iter().collect(),
        has_files: earlier_session.is_some_and(|session| session.has_files),
    });
    let command = spec.commands.first().map_or(&[][..], Vec::as_slice);
    manifest.checkpoint = Some(Checkpoint {
        directory: cwd.into(),
        options: kept_options(spec),
        resume: policy.resume_of(command, earlier.and_then(|earlier| earlier.resume.as_ref())),
        earlier_work: parent.and_then(|parent| parent.work.clone()),
        session,
        ignored: earlier.and_then(|earlier| earlier.ignored.clone()),
    });
    if let Some(parent) = parent {
        manifest.earlier_review = parent.record.review();
        let earlier = parent.attempt.manifest.read().gates.clone();
        let own = &mut manifest.gates;
        own.schema = own.schema.max(earlier.schema);
        own.validate = own.validate.take().or(earlier.validate);
        own.migrate = own.migrate.take().or(earlier.migrate);
        own.health = own.health.take().or(earlier.health);
    }
}

/// An agent that finds no conversation to resume may start a new one without a word.
pub fn warn_of_new_conversation(
    manifest: &Manifest,
    spec: &RunSpec,
    policy: &Effective,
    state: &StateDir,
) {
    let Some(agent) = policy.resuming_agent(&spec.commands.concat()) else {
        return;
    };
    let session = manifest
        .checkpoint
        .as_ref()
        .and_then(|own| own.session.as_ref());
    if !session.is_some_and(|session| session.has_files || state.session(&session.name).exists()) {
        log::warn!(
            "{agent} has no conversation to resume here: `ams continue` goes on with an earlier attempt's, and those that you had outside ams stay outside"
        );
    }
}

fn kept_options(spec: &RunSpec) -> KeptOptions {
    let (mut env, mut withheld) = (Vec::new(), Vec::new());
    for text in &spec.policy.env {
        match text.split_once('=') {
            Some((name, value)) if seems_secret(name, value) => {
                env.retain(|earlier: &String| earlier.split('=').next() != Some(name));
                withheld.push(name.to_owned());
            }
            _ => env.push(text.clone()),
        }
    }
    KeptOptions {
        env,
        withheld,
        write: spec
            .policy
            .write
            .iter()
            .map(|path| path.as_path().into())
            .collect(),
        permissive: spec.policy.permissive,
        ask: spec.policy.ask,
        fail_on_refusal: spec.fail_on_refusal,
        timeout: spec.timeout,
        dirty: spec.dirty,
        no_db: spec.no_db,
    }
}

impl Parent {
    /// Gives `next` the conversation, and the kept fork if that fits its policy. Returns that fork.
    pub fn hand_over(
        self,
        next: &Attempt,
        spec: &RunSpec,
        policy: &Effective,
    ) -> Result<Option<Lease>> {
        let id = &self.record.attempt_id;
        let own = next.manifest.read().checkpoint.clone();
        if let Some((from, to)) = self.checkpoint.session.zip(own.and_then(|own| own.session))
            && from.name != to.name
        {
            session::share(&next.state, &from, &to)?;
        }
        if self.repository.is_none() && id.number.get() + 1 != next.id.number.get() {
            log::warn!(
                "{id} worked in place, so nothing is rewound: files and conversation are the directory's latest"
            );
        }
        // Also past an attempt that makes no fork.
        let has_files = next.fork_files().inherit(&self.attempt.fork_files())?;
        let Some(database) = policy.database.as_ref().filter(|_| !spec.no_db) else {
            return Ok(None);
        };
        let lease = self.attempt.manifest.read().fork.clone();
        if database.provider.is_on_disk() {
            if !has_files && lease.is_some_and(|lease| lease.review() != Review::default()) {
                log::warn!(
                    "database: this is a fresh fork, since {id}'s was cleared with age, or was another provider's"
                );
            }
            return Ok(None);
        }
        let Some(kept) = lease.as_ref().and_then(|lease| lease.for_next(database)) else {
            if lease.is_some() && database.mode == Mode::Fork {
                log::warn!(
                    "database: this is a fresh fork, without what {id} did to its own: {}",
                    match database.keep_until_merge {
                        true =>
                            "only the first attempt to continue it under the same settings takes that over",
                        false =>
                            "`database.keep_until_merge: true` keeps a fork for the next attempt",
                    }
                );
            }
            return Ok(None);
        };
        // In this order it always has an owner.
        next.save_lease(kept.clone())?;
        self.attempt
            .manifest
            .update(|manifest| manifest.fork.iter_mut().for_each(Lease::disown))?;
        Ok(Some(kept))
    }
}

impl Attempt {
    /// It can be repeated. A directory's conversations stay.
    pub(super) fn remove_checkpoint(&self) -> Result<()> {
        let pool = self.manifest.read().pool(&self.state);
        for has_work in [true, false] {
            pool.trash.put(&pool.kept(&self.id, has_work))?;
        }
        remove_tree(&self.fork_files().0)?;
        Ok(remove_tree(&self.state.session(&self.id.to_string()))?)
    }
}

/// The record, and those of the attempts that it continued, the latest first.
pub fn chain_of(ledger: &Ledger, last: &Record) -> Result<Vec<Record>> {
    let mut chain = vec![last.clone()];
    while let Some(record) = chain.last()
        && let Some(parent) = record
            .parent
            .as_ref()
            .filter(|parent| parent.number < record.attempt_id.number)
    {
        chain.push(ledger.record(parent)?);
    }
    Ok(chain)
}

/// Those of the same attempts, as far as this host has them.
pub fn manifests_of(catalog: &Catalog, last: &Record) -> Result<Vec<Manifest>> {
    let chain = chain_of(&catalog.ledger.lock(), last)?;
    let found = chain
        .iter()
        .filter_map(|record| manifest_file::read(&catalog.state, &record.attempt_id).transpose());
    Ok(found.collect::<Result<_, _>>()?)
}

/// Marks the attempts that `last` continued as merged, since their work landed with it.
pub fn settle(catalog: &Catalog, last: &Record) -> Result<()> {
    let chain = chain_of(&catalog.ledger.lock(), last)?;
    let mut handed_on = None;
    for (index, record) in chain.iter().enumerate() {
        let id = &record.attempt_id;
        if index > 0 && record.outcome.is_none() && catalog.state.has(id) {
            let earlier = catalog.take(id)?;
            match has_more(&earlier, handed_on.as_deref(), last)? {
                true => log::warn!(
                    "{id} stays open, since {} has commits that did not land",
                    id.branch()
                ),
                false => earlier.conclude(Outcome::Merged)?,
            }
        }
        handed_on =
            manifest_file::read(&catalog.state, id)?.and_then(|own| own.checkpoint?.earlier_work);
    }
    Ok(())
}

/// Whether the caller added to its branch after it had `handed_on` a commit.
fn has_more(earlier: &Attempt, handed_on: Option<&str>, last: &Record) -> Result<bool> {
    let paths = earlier.manifest.read().repository.clone();
    let Some(repository) = paths.map(|paths| paths.open()).transpose()? else {
        return Ok(false);
    };
    let tip = |id: &AttemptId| repository.branch_tip(&id.branch());
    Ok(match tip(&earlier.id)?.zip(tip(&last.attempt_id)?) {
        Some((own, landed)) => {
            Some(&*own) != handed_on && !repository.is_ancestor(&own, &landed)?
        }
        None => false,
    })
}

/// A reverted attempt that shares work with `record`. Git takes that work for merged.
pub fn reverted_relative(catalog: &Catalog, record: &Record) -> Result<Option<AttemptId>> {
    for other in run_of(catalog, record)? {
        if !matches!(other.outcome, Some(Outcome::Reverted | Outcome::Discarded)) {
            continue;
        }
        let ledger = catalog.ledger.lock();
        let (own, theirs) = (chain_of(&ledger, record)?, chain_of(&ledger, &other)?);
        let is_shared = |own: &Record| theirs.iter().any(|one| one.attempt_id == own.attempt_id);
        if own.iter().filter(|own| own.branch.is_some()).any(is_shared)
            && was_reverted(&catalog.state, &other)?
        {
            return Ok(Some(other.attempt_id));
        }
    }
    Ok(None)
}

/// A discard replaces the outcome, and then only the manifest knows.
fn was_reverted(state: &StateDir, record: &Record) -> Result<bool> {
    Ok(record.outcome == Some(Outcome::Reverted)
        || manifest_file::read(state, &record.attempt_id)?
            .is_some_and(|manifest| manifest.reverting.is_some()))
}

fn run_of(catalog: &Catalog, record: &Record) -> Result<Vec<Record>> {
    let query = Query {
        run: Some(&record.run_id),
        oldest_first: true,
        ..Query::default()
    };
    Ok(catalog.ledger.lock().list(&query)?.records)
}

/// Names the attempts of `decided`'s chain that still wait for a decision.
pub fn still_open(catalog: &Catalog, decided: &Record) -> Result<Option<String>> {
    let records = run_of(catalog, decided)?;
    let is_chained = |record: &Record| {
        record.parent.is_some()
            || records
                .iter()
                .any(|next| next.parent.as_ref() == Some(&record.attempt_id))
    };
    let open = records
        .iter()
        .filter(|record| record.outcome.is_none() && record.branch.is_some());
    let open = Vec::from_iter(
        open.filter(|record| is_chained(record))
            .map(|record| &record.attempt_id),
    );
    Ok((!open.is_empty()).then(|| {
        format!(
            "still open in this run, to continue, merge or discard: {}",
            some_of(open)
        )
    }))
}
