//! `ams list`.

use anyhow::Result;
use jiff::Timestamp;

use super::messages::say;
use super::options::Common;
use super::table::{BAD, Cell, GOOD, NOTABLE, Table, print_json};
use crate::attempt::{Catalog, Review};
use crate::store::ledger::Query;
use crate::store::lock::orphans;
use crate::types::id::RunId;
use crate::types::record::{Live, Record, Status};
use crate::util::text::{some_of, span};

pub const WAITING: &str = "waiting for you";
/// The changes so far are counted for so many running attempts, since each takes a look at a tree.
const LIVE_DIFFS: usize = 10;

#[derive(serde::Serialize)]
pub struct Shown {
    #[serde(flatten)]
    pub record: Record,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<Live>,
}

#[derive(clap::Args)]
pub struct Args {
    /// Only this run's attempts
    #[arg(long, value_name = "ID")]
    run_id: Option<RunId>,
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: u32,
    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(
    Args {
        run_id,
        limit,
        all,
        common,
    }: Args,
) -> Result<()> {
    let catalog = common.catalog()?;
    let page = catalog.ledger.lock().list(&Query {
        run: run_id.as_ref(),
        limit: (!all).then_some(limit),
        ..Query::default()
    })?;
    let mut diffs = LIVE_DIFFS;
    let shown = page.records.iter().map(|filed| {
        let Some(live) = catalog.live(filed)? else {
            return Ok(Shown {
                record: filed.clone(),
                live: None,
            });
        };
        let mut record = catalog.current_record(filed.clone());
        if let Some(left) = diffs.checked_sub(1).filter(|_| !record.status.is_final()) {
            (record, diffs) = (Review::of(&catalog, record).record, left);
        }
        Ok(Shown {
            record,
            live: Some(live),
        })
    });
    let shown: Vec<_> = shown.collect::<Result<_>>()?;
    if common.json {
        print_json(&shown)?;
    } else if page.records.is_empty() {
        match run_id {
            Some(run) => say(format_args!("the run {run} has no attempts")),
            None => say("there are no attempts yet: `ams run -- COMMAND` makes one"),
        }
    } else {
        let headings = [
            "ATTEMPT",
            "STATUS",
            "OUTCOME",
            "STARTED",
            "TOOK",
            "PROGRAM",
            "REFUSED",
            "CHANGES",
            "REPOSITORY",
            "TITLE",
        ];
        let mut table = Table::new(&headings);
        for Shown { record, live } in &shown {
            let refused = record
                .denied
                .iter()
                .fold(0, |sum, d| d.count.saturating_add(sum));
            table.row([
                Cell::plain(&record.attempt_id),
                status(record, live.as_ref()),
                Cell::optional(record.outcome),
                Cell::plain(format!("{} ago", span(record.started_at, Timestamp::now()))),
                Cell::optional(record.finished_at.map(|end| span(record.started_at, end))),
                Cell::plain(&record.program),
                Cell::optional((refused > 0).then_some(refused)),
                changes(record),
                Cell::optional(catalog.repository_name(&record.attempt_id)),
                Cell::optional(record.title.as_ref()),
            ]);
        }
        table.print()?;
    }
    if let unsaved @ [_, ..] =
        &Vec::from_iter(page.records.iter().filter(|record| record.unsaved))[..]
    {
        let ids = some_of(unsaved.iter().map(|record| &record.attempt_id));
        say(format_args!(
            "the work of {ids} is not saved: `ams show` says why, and `ams gc` tries again"
        ));
    }
    if page.next.is_some() {
        say("there are older attempts: --all lists them");
    }
    tell_of_orphans(&catalog)
}

pub fn status(record: &Record, live: Option<&Live>) -> Cell {
    if live.is_some_and(|live| !live.waiting.is_empty()) {
        return Cell::styled(WAITING, NOTABLE.bold());
    }
    let style = match record.status {
        Status::Succeeded => GOOD,
        Status::Failed | Status::TimedOut | Status::Interrupted => BAD,
        Status::Preparing | Status::Running | Status::Stopped => NOTABLE,
    };
    Cell::styled(record.status, style)
}

pub fn changes(record: &Record) -> Cell {
    match record.unsaved {
        true => Cell::styled("UNSAVED", BAD),
        false => Cell::optional(record.changes),
    }
}

pub fn tell_of_orphans(catalog: &Catalog) -> Result<()> {
    match orphans(&catalog.state, &catalog.ledger.lock())?.len() {
        0 => {}
        1 => say("1 attempt has lost its supervisor: `ams gc` saves its work"),
        many => say(format_args!(
            "{many} attempts have lost their supervisors: `ams gc` saves their work"
        )),
    }
    Ok(())
}
