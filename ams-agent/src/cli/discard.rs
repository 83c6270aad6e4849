//! `ams discard`.

use anyhow::{Result, ensure};

use super::messages::say;
use super::options::Common;
use super::table::print_json;
use crate::attempt::{self, Catalog, Latest};
use crate::enforcer::client::Link;
use crate::store::ledger::Query;
use crate::types::id::{AttemptId, RunId};
use crate::types::record::{Outcome, Record};

#[derive(clap::Args)]
pub struct Args {
    /// Attempts, their branches or their runs, or the start of one [default: this repository's latest]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Every attempt of this run that is not merged or discarded yet
    #[arg(long, value_name = "ID", conflicts_with = "ids")]
    run_id: Option<RunId>,
    /// Also delete work that could not be saved, of which there is no other copy
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    common: Common,
}

impl Args {
    /// False if any was not discarded.
    pub fn run(self, link: &mut Link) -> Result<bool> {
        let catalog = self.common.catalog()?;
        // All are found first, so that a typing error discards nothing.
        let mut records = self.find(&catalog)?;
        let (is_one, mut are_all_gone) = (self.run_id.is_none() && self.ids.len() <= 1, true);
        for record in &mut records {
            match discard(&catalog, &record.attempt_id, self.force, link) {
                Ok((now, is_gone)) => (*record, are_all_gone) = (now, are_all_gone && is_gone),
                Err(error) if is_one => return Err(error),
                Err(error) => {
                    say(format_args!("{error:#}"));
                    are_all_gone = false;
                }
            }
        }
        match &records[..] {
            [one] if self.common.json && is_one => print_json(one)?,
            all if self.common.json => print_json(&all)?,
            _ => {}
        }
        if let Some(last) = records.last().filter(|_| are_all_gone) {
            attempt::still_open(&catalog, last)?.iter().for_each(say);
        }
        Ok(are_all_gone)
    }

    fn find(&self, catalog: &Catalog) -> Result<Vec<Record>> {
        if let Some(run) = &self.run_id {
            let mut records = catalog
                .ledger
                .lock()
                .list(&Query {
                    run: Some(run),
                    ..Query::default()
                })?
                .records;
            ensure!(
                !records.is_empty(),
                "there is no run {run}: `ams list` shows the attempts"
            );
            records.retain(|record| {
                record
                    .outcome
                    .is_none_or(|outcome| outcome == Outcome::Reverted)
            });
            return Ok(records);
        }
        let names = self
            .ids
            .iter()
            .map(|name| Some(&**name))
            .chain(self.ids.is_empty().then_some(None));
        names
            .map(|name| catalog.find(name, Latest::OnlyHere))
            .collect()
    }
}

/// Says what it did, and returns the record and whether it is discarded.
fn discard(
    catalog: &Catalog,
    id: &AttemptId,
    force: bool,
    link: &mut Link,
) -> Result<(Record, bool)> {
    let (record, discarded) = attempt::discard(catalog, id, force, link)?;
    let Some(discarded) = discarded else {
        catalog.remarks(id)?.all().for_each(say);
        say(format_args!(
            "{id} is not discarded, since its workspace has the only copy of its work: `ams gc` \
             saves it, and `ams discard --force {id}` deletes it"
        ));
        return Ok((record, false));
    };
    discarded.kept.iter().for_each(say);
    let was = discarded
        .tip
        .map(|commit| format!("; its branch was at {commit}"));
    let what = match record.outcome {
        Some(Outcome::Merged) => "stays merged, and its leftovers are discarded",
        _ => "is discarded",
    };
    say(format_args!("{id} {what}{}", was.unwrap_or_default()));
    Ok((record, true))
}
