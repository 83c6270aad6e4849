//! `ams show`.

use anstyle::Style;
use anyhow::Result;
use jiff::Timestamp;

use super::list::{Shown, changes, status, tell_of_orphans};
use super::options::Chosen;
use super::table::{BAD, Cell, NOTABLE, Table, print_json};
use crate::attempt::{Latest, Remarks, Review};
use crate::store::ledger::Request;
use crate::types::record::{Live, Port};

pub fn run(chosen: &Chosen) -> Result<()> {
    let (catalog, record) = chosen.find(Latest::Anywhere)?;
    // The ledger's record is shown even if the manifest is damaged.
    let stored = catalog.remarks(&record.attempt_id);
    let Review {
        record, remarks, ..
    } = Review::of(&catalog, catalog.latest_word(record));
    let live = catalog.live(&record)?;
    if chosen.common.json {
        print_json(&Shown { record, live })?;
        return stored.map(drop);
    }
    let time = |time: Timestamp| format!("{time:.0}");
    let evidence = catalog.state.evidence(&record.attempt_id);
    let mut rows = vec![
        ("attempt", Cell::plain(&record.attempt_id)),
        ("program", Cell::plain(&record.program)),
        ("status", status(&record, live.as_ref())),
        ("exit code", Cell::optional(record.exit_code)),
        ("outcome", Cell::optional(record.outcome)),
        ("started", Cell::plain(time(record.started_at))),
        ("finished", Cell::optional(record.finished_at.map(time))),
        ("base", Cell::optional(record.base_commit.as_ref())),
        ("branch", Cell::optional(record.branch.as_ref())),
        ("changes", changes(&record)),
        ("policy", Cell::plain(&record.policy_digest)),
        (
            "evidence",
            Cell::optional(evidence.root().exists().then(|| evidence.root().display())),
        ),
    ];
    let title = record
        .title
        .iter()
        .map(|title| ("title", Cell::plain(title)));
    let parent = record
        .parent
        .iter()
        .map(|id| ("continues", Cell::plain(id)));
    rows.splice(1..1, title.chain(parent));
    rows.extend(
        record
            .pushed_to
            .iter()
            .map(|branch| ("pushed to", Cell::plain(branch))),
    );
    let steps = record.steps.iter().filter(|_| record.steps.len() > 1);
    rows.extend(steps.map(|step| ("step", Cell::plain(step))));
    if let Some(Live {
        workspace, ports, ..
    }) = live
    {
        for Request {
            id,
            rule,
            risk,
            reason,
            ..
        } in catalog.awaited(&record)?
        {
            rows.push((
                "waiting",
                Cell::styled(
                    format!("{id}, for {rule} (risk: {risk}): {reason}"),
                    NOTABLE,
                ),
            ));
        }
        rows.push(("workspace", Cell::optional(workspace)));
        let place = |Port { port, outside }| Cell::plain(format!("{port}, at localhost:{outside}"));
        rows.extend(ports.into_iter().map(|port| ("port", place(port))));
    }
    rows.extend(
        record
            .failure
            .iter()
            .map(|failure| ("failure", Cell::styled(failure, BAD))),
    );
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
    rows.extend(
        record
            .findings
            .iter()
            .map(|finding| ("finding", Cell::styled(finding, BAD))),
    );
    rows.extend(
        record
            .data_changes
            .iter()
            .map(|change| ("rows", Cell::plain(change))),
    );
    let weaker = record
        .confinement
        .iter()
        .flatten()
        .map(|name| ("weaker", name));
    let notes = weaker.chain(
        stored
            .iter()
            .chain([&remarks])
            .flat_map(Remarks::all)
            .map(|warning| ("note", warning)),
    );
    rows.extend(notes.map(|(label, text)| (label, Cell::styled(text, NOTABLE))));
    let mut table = Table::default();
    for (label, value) in rows {
        table.row([Cell::plain(label), value]);
    }
    table.print()?;
    stored?;
    tell_of_orphans(&catalog)
}
