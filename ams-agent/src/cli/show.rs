//! `ams show`.

use anstyle::Style;
use anyhow::Result;
use jiff::Timestamp;

use super::list::{Shown, changes, status, tell_of_orphans};
use super::options::Chosen;
use super::table::{BAD, Cell, NOTABLE, Table, print_json};
use crate::attempt::{Latest, Remarks, Review};
use crate::types::record::{Live, Port};

pub fn run(chosen: &Chosen) -> Result<()> {
    let (catalog, record) = chosen.find(Latest::Anywhere)?;
    // The ledger's record is shown even if the manifest is damaged.
    let stored = catalog.remarks(&record.attempt_id);
    let Review {
        record, remarks, ..
    } = Review::of(&catalog, catalog.current_record(record));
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
    if let Some(branch) = &record.pushed_to {
        rows.push(("pushed to", Cell::plain(branch)));
    }
    let steps = record.steps.iter().filter(|_| record.steps.len() > 1);
    rows.extend(steps.map(|step| ("step", Cell::plain(step))));
    if let Some(Live {
        workspace, ports, ..
    }) = live
    {
        for request in catalog.awaited(&record)? {
            let text = format!(
                "{}, for {} (risk: {}): {}",
                request.id, request.rule, request.risk, request.reason
            );
            rows.push(("waiting", Cell::styled(text, NOTABLE)));
        }
        rows.push(("workspace", Cell::optional(workspace)));
        let place = |Port { port, outside }| Cell::plain(format!("{port}, at localhost:{outside}"));
        rows.extend(ports.into_iter().map(|port| ("port", place(port))));
    }
    if let Some(failure) = &record.failure {
        rows.push(("failure", Cell::styled(failure, BAD)));
    }
    for denied in &record.denied {
        let text = format!("{denied} ({}x): {}", denied.count, denied.reason);
        rows.push(("refused", Cell::styled(text, NOTABLE)));
    }
    for change in &record.schema_changes {
        let style = if change.destructive {
            BAD
        } else {
            Style::new()
        };
        rows.push(("schema", Cell::styled(change, style)));
    }
    for finding in &record.findings {
        rows.push(("finding", Cell::styled(finding, BAD)));
    }
    for change in &record.data_changes {
        rows.push(("rows", Cell::plain(change)));
    }
    for name in record.confinement.iter().flatten() {
        rows.push(("weaker", Cell::styled(name, NOTABLE)));
    }
    for note in stored.iter().chain([&remarks]).flat_map(Remarks::all) {
        rows.push(("note", Cell::styled(note, NOTABLE)));
    }
    let mut table = Table::default();
    for (label, value) in rows {
        table.row([Cell::plain(label), value]);
    }
    table.print()?;
    stored?;
    tell_of_orphans(&catalog)
}
