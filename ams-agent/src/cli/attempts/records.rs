//! `ams list` and `ams show`.

use anstyle::Style;
use anyhow::Result;
use jiff::Timestamp;

use super::{Chosen, Common};
use crate::attempt::{Archive, Latest};
use crate::cli::messages::say;
use crate::cli::table::{BAD, Cell, GOOD, NOTABLE, Table, print_json};
use crate::store::ledger::Query;
use crate::store::manifest::orphans;
use crate::types::id::RunId;
use crate::types::record::{Record, Status};
use crate::util::text::span;

pub fn list(common: &Common, run: Option<&RunId>, limit: Option<u32>) -> Result<()> {
    let archive = common.archive()?;
    let page = archive.ledger.list(&Query {
        run,
        limit,
        ..Query::default()
    })?;
    if common.json {
        print_json(&page.records)?;
    } else if page.records.is_empty() {
        say("there are no attempts yet: `ams run -- COMMAND` makes one");
    } else {
        let headings = [
            "ATTEMPT", "STATUS", "OUTCOME", "STARTED", "TOOK", "PROGRAM", "REFUSED", "CHANGES",
        ];
        let mut table = Table::new(&headings);
        for record in &page.records {
            let refused = record
                .denied
                .iter()
                .fold(0, |sum, d| d.count.saturating_add(sum));
            table.row([
                Cell::plain(&record.attempt_id),
                status(record),
                Cell::optional(record.outcome),
                Cell::plain(format!("{} ago", span(record.started_at, Timestamp::now()))),
                Cell::optional(record.finished_at.map(|end| span(record.started_at, end))),
                Cell::plain(&record.program),
                Cell::optional((refused > 0).then_some(refused)),
                Cell::optional(record.changes),
            ]);
        }
        table.print()?;
    }
    if page.next.is_some() {
        say("there are older attempts: --all lists them");
    }
    tell_of_orphans(&archive)
}

pub fn show(chosen: &Chosen) -> Result<()> {
    let (archive, record) = chosen.find(Latest::Anywhere)?;
    if chosen.common.json {
        return Ok(print_json(&record)?);
    }
    let time = |time: Timestamp| format!("{time:.0}");
    let evidence = archive.state.evidence(&record.attempt_id);
    let mut rows = vec![
        ("attempt", Cell::plain(&record.attempt_id)),
        ("program", Cell::plain(&record.program)),
        ("status", status(&record)),
        ("exit code", Cell::optional(record.exit_code)),
        ("outcome", Cell::optional(record.outcome)),
        ("started", Cell::plain(time(record.started_at))),
        ("finished", Cell::optional(record.finished_at.map(time))),
        ("base", Cell::optional(record.base_commit.as_ref())),
        ("branch", Cell::optional(record.branch.as_ref())),
        ("changes", Cell::optional(record.changes)),
        ("policy", Cell::plain(&record.policy_digest)),
        (
            "evidence",
            Cell::optional(evidence.root().exists().then(|| evidence.root().display())),
        ),
    ];
    rows.extend(record.denied.iter().map(|denied| {
        let text = format!("{denied} ({}x): {}", denied.count, denied.reason);
        ("refused", Cell::styled(text, NOTABLE))
    }));
    rows.extend(record.schema_changes.iter().map(|change| {
        (
            "schema",
            Cell::styled(
                change,
                if change.destructive {
                    BAD
                } else {
                    Style::new()
                },
            ),
        )
    }));
    let warnings = archive.warnings(&record.attempt_id).into_iter();
    rows.extend(warnings.map(|warning| ("note", Cell::styled(warning, NOTABLE))));
    let mut table = Table::default();
    for (label, value) in rows {
        table.row([Cell::plain(label), value]);
    }
    table.print()?;
    tell_of_orphans(&archive)
}

fn status(record: &Record) -> Cell {
    let style = match record.status {
        Status::Succeeded => GOOD,
        Status::Failed | Status::TimedOut | Status::Interrupted => BAD,
        Status::Preparing | Status::Running | Status::Stopped => NOTABLE,
    };
    Cell::styled(record.status, style)
}

fn tell_of_orphans(archive: &Archive) -> Result<()> {
    match orphans(&archive.state, &archive.ledger)?.len() {
        0 => {}
        1 => say("1 attempt has lost its supervisor: `ams gc` saves its work"),
        many => say(format_args!(
            "{many} attempts have lost their supervisors: `ams gc` saves their work"
        )),
    }
    Ok(())
}
