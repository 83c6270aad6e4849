//! `ams stop`, `merge`, `discard` and `gc`.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::{Chosen, Common};
use crate::attempt::{Latest, MergeOptions};
use crate::cli::messages::say;
use crate::cli::table::{BAD, Cell, Table, print_json};
use crate::policy;
use crate::types::record::{Outcome, Record};
use crate::util::progress::with_progress;
use crate::workspace::Repository;

fn conclude(chosen: &Chosen, record: &Record, message: &str) -> Result<()> {
    say(message);
    if chosen.common.json {
        print_json(record)?;
    }
    Ok(())
}

pub fn stop(chosen: &Chosen) -> Result<()> {
    let (archive, record) = chosen.find(Latest::OnlyHere)?;
    let id = record.attempt_id.clone();
    if record.status.is_final() {
        return conclude(
            chosen,
            &record,
            &format!("{id} has already ended: {}", record.status),
        );
    }
    let record = archive.stop(&id)?;
    let work = record
        .branch
        .as_ref()
        .map(|branch| format!("; its work is on {branch}"));
    conclude(
        chosen,
        &record,
        &format!("{id}: {}{}", record.status, work.unwrap_or_default()),
    )
}

pub fn merge(chosen: &Chosen, approve_schema: bool) -> Result<ExitCode> {
    let (archive, record) = chosen.find(Latest::OnlyHere)?;
    let options = MergeOptions {
        policy: chosen.common.policy.as_deref(),
        approve_schema,
    };
    let merged = archive.merge(&record.attempt_id, options)?;
    conclude(chosen, &merged.record, &merged.message)?;
    Ok(ExitCode::from(u8::from(
        merged.record.outcome != Some(Outcome::Merged),
    )))
}

pub fn discard(chosen: &Chosen) -> Result<()> {
    let (archive, record) = chosen.find(Latest::OnlyHere)?;
    let (record, discarded) = archive.discard(&record.attempt_id)?;
    discarded.kept.iter().for_each(say);
    let was = discarded
        .tip
        .map(|commit| format!("; its branch was at {commit}"));
    let what = match record.outcome {
        Some(Outcome::Merged) => "stays merged, and its leftovers are discarded",
        _ => "is discarded",
    };
    conclude(
        chosen,
        &record,
        &format!("{} {what}{}", record.attempt_id, was.unwrap_or_default()),
    )
}

pub fn gc(common: &Common, age: Duration, dry_run: bool) -> Result<ExitCode> {
    let archive = common.archive()?;
    let options = policy::Options {
        policy: common.policy.clone(),
        offline: true,
        ..Default::default()
    };
    // A repository's own section may name the database.
    let here = Repository::discover(Path::new(".")).ok().flatten();
    let policy = policy::load(
        &options,
        here.as_ref().map(Repository::root),
        &archive.state,
    )?;
    let chores = with_progress("collecting", false, || {
        archive.collect(&policy, age, dry_run)
    })?;
    if common.json {
        print_json(&chores)?;
    } else if chores.is_empty() {
        say("nothing to do");
    } else {
        let mut table = Table::new(&["ATTEMPT", if dry_run { "WOULD" } else { "ACTION" }]);
        for chore in &chores {
            let action = match &chore.error {
                Some(error) => Cell::styled(format!("cannot {}: {error}", chore.action), BAD),
                None => Cell::plain(&chore.action),
            };
            table.row([Cell::optional(chore.attempt_id.as_ref()), action]);
        }
        table.print()?;
    }
    Ok(ExitCode::from(u8::from(
        chores.iter().any(|chore| chore.error.is_some()),
    )))
}
