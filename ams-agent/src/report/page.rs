//! The document around the sections.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::commands::Next;
use super::destinations::Destinations;
use super::text::{left_out, shown};
use super::verdict::OverallVerdict;
use crate::types::record::Record;
use crate::util::text::{counted, number, span};

const STYLE: &str = include_str!("style.css");
const MAX_SCHEMA_CHANGES: usize = 500;

pub fn render(
    record: &Record,
    verdict: &OverallVerdict,
    destinations: &Destinations,
    commands: &[Next],
    sections: &[(&str, Markup)],
) -> Markup {
    // Should the escaping ever fail, the browser still runs nothing and fetches nothing.
    let style = BASE64_STANDARD.encode(Sha256::digest(STYLE));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style}'; base-uri 'none'; form-action 'none'"
    );
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (record.attempt_id) ": " (verdict.headline) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                nav {
                    a.name href="#verdict" { b { "ams" } " " (record.attempt_id) }
                    @for (title, _) in sections { a href={ "#" (title.to_lowercase()) } { (title) } }
                }
                main {
                    header #verdict class={ "card " (verdict.tone) } {
                        h1 { (verdict.headline) }
                        @if let Some(title) = &record.title { p.title { (shown(title.to_string())) } }
                        ul { @for finding in &verdict.findings {
                            li class=(finding.tone) { (shown(&finding.text)) }
                        } }
                        (figures(record, destinations))
                    }
                    @if !commands.is_empty() {
                        dl #commands { @for next in commands {
                            div { dt { (next.purpose) } dd { code.copy { (shown(&next.command)) } } }
                        } }
                    }
                    @for (title, content) in sections {
                        section id=(title.to_lowercase()) { h2 { (title) } (content) }
                    }
                    (footer(record))
                }
            }
        }
    }
}

fn figures(record: &Record, network: &Destinations) -> Markup {
    let took = record.finished_at.map(|end| span(record.started_at, end));
    html! {
        dl.figures {
            div { dt { "Program" } dd { (shown(&record.program)) } }
            @if let Some(took) = took { div { dt { "Took" } dd { (took) } } }
            @if let Some(changes) = record.changes {
                div { dt { "Changes" } dd {
                    (counted(changes.files, "file")) " "
                    span.good { "+" (number(changes.insertions)) } " "
                    span.bad { "−" (number(changes.deletions)) }
                } }
            }
            div { dt { "Network decisions" } dd {
                (number(network.allowed.decisions)) " allowed, "
                @if network.unlisted.decisions > 0 { (number(network.unlisted.decisions)) " unlisted, " }
                (number(network.refused.decisions)) " refused"
            } }
        }
    }
}

pub fn schema(record: &Record) -> Markup {
    let review = record.review();
    if review.changes.is_empty() && review.data_changes.is_empty() {
        return html! {};
    }
    let (mut groups, mut room) = (review.by_table(), MAX_SCHEMA_CHANGES);
    groups.retain_mut(|(_, changes)| {
        changes.truncate(room);
        room -= changes.len();
        !changes.is_empty()
    });
    let more = review.changes.len().saturating_sub(MAX_SCHEMA_CHANGES)
        + review.data_changes.len().saturating_sub(MAX_SCHEMA_CHANGES);
    html! {
        @if !groups.is_empty() {
            .card.scroll { table { tbody {
                @for (table, changes) in groups {
                    tr { th colspan="3" { (shown(table.unwrap_or("Other objects"))) } }
                    @for change in changes {
                        tr {
                            td { code { (shown(&change.object)) } }
                            td {
                                (shown(&change.change))
                                @if let Some(text) = &change.text {
                                    pre { @for line in text.lines() { (shown(line)) "\n" } }
                                }
                            }
                            td.number { @if change.destructive { span.tag.bad { "destructive" } } }
                        }
                    }
                }
            } } }
        }
        @if !review.data_changes.is_empty() {
            .card.scroll { table {
                thead { tr { th { "Rows of" } th.number { "Inserted" } th.number { "Updated" } th.number { "Deleted" } } }
                tbody { @for change in review.data_changes.iter().take(MAX_SCHEMA_CHANGES) {
                    tr {
                        td { code { (shown(&change.table)) } }
                        @for count in [change.inserted, change.updated, change.deleted] { td.number { (crate::util::text::number(count)) } }
                    }
                } }
            } }
        }
        (left_out(more, "change", &format!("ams show {}", record.attempt_id)))
    }
}

fn footer(record: &Record) -> Markup {
    let facts = [
        ("Started", Some(format!("{:.0}", record.started_at))),
        ("Base", record.base_commit.clone()),
        ("Branch", record.branch.clone()),
        ("Pushed to", record.pushed_to.clone()),
        ("Policy", Some(record.policy_digest.clone())),
    ];
    html! {
        footer { @for (label, value) in facts {
            @if let Some(value) = value { div { (label) " " code { (shown(value)) } } }
        } }
    }
}
