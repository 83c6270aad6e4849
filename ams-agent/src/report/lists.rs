//! The page's short tables: findings, steps, the chain and artifacts. One without rows is empty.

use maud::{Markup, html};

use super::text::{left_out, shown};
use crate::store::artifacts::Artifact;
use crate::types::id::AttemptId;
use crate::types::record::{Record, StepStatus};
use crate::util::text::counted;

const MAX_ROWS: usize = 200;

fn table(id: &AttemptId, rows: impl ExactSizeIterator<Item = Markup>) -> Markup {
    let count = rows.len();
    html! {
        @if count > 0 {
            .card.scroll { table { tbody { @for row in rows.take(MAX_ROWS) { tr { (row) } } } } }
            (left_out(count.saturating_sub(MAX_ROWS), "row", &format!("ams show {id}")))
        }
    }
}

pub fn findings(record: &Record) -> Markup {
    let rows = record.findings.iter().map(|finding| html! { td { code { (shown(&finding.object)) } } td { (shown(&finding.message)) } });
    table(&record.attempt_id, rows)
}

/// A single step says no more than the headline.
pub fn steps(record: &Record) -> Markup {
    let steps = if record.steps.len() > 1 {
        &record.steps[..]
    } else {
        &[]
    };
    let rows = steps.iter().map(|step| {
        let tone = match step.status {
            StepStatus::Succeeded => "good",
            StepStatus::Failed | StepStatus::TimedOut | StepStatus::Interrupted => "bad",
            _ => "warn",
        };
        html! {
            td { (shown(&step.name)) }
            td.number { @if let Some(code) = step.exit_code.filter(|code| *code != 0) { "status " (code) } }
            td.number { span class={ "tag " (tone) } { (step.status) } }
        }
    });
    table(&record.attempt_id, rows)
}

pub fn chain(record: &Record, earlier: &[Record]) -> Markup {
    let all = Vec::from_iter(
        earlier
            .iter()
            .rev()
            .chain(earlier.first().and(Some(record))),
    );
    let rows = all.iter().map(|one| {
        html! {
            td { code { (one.attempt_id) } }
            td { (shown(&one.program)) " " (one.ending()) }
            td { @if let Some(title) = &one.title { (shown(title.to_string())) } }
            td.number { @if let Some(changes) = one.changes { (changes) " so far" } }
        }
    });
    table(&record.attempt_id, rows)
}

pub fn artifacts(id: &AttemptId, files: &[Artifact]) -> Markup {
    table(id, files.iter().map(|file| html! { td { code { (shown(&file.name)) } } td.number { (counted(file.size, "byte")) } }))
}
