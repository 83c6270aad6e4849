//! Where the attempt went or tried to go, by which rule, and how much could leave that way.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use maud::{Markup, html};
use serde::Serialize;

use super::text::{left_out, nothing, number, shown};
use crate::policy::Risk;
use crate::types::event::{Event, Protocol, Verdict};
use crate::types::id::AttemptId;
use crate::types::record::{Denied, Record};

/// For each verdict.
const MAX_ROWS: usize = 200;
const ROWS_A_RULE: usize = 25;

#[derive(Serialize)]
pub struct DestinationRow {
    pub destination: String,
    pub verdict: Verdict,
    pub rule: Option<String>,
    reason: String,
    remedy: Option<String>,
    /// Of the rule that allowed it, or that would.
    pub risk: Option<Risk>,
    count: u64,
}

/// All with one verdict.
#[derive(Default, Serialize)]
pub struct Group {
    pub rows: Vec<DestinationRow>,
    /// These two count the rows that were left out too.
    pub destinations: usize,
    pub decisions: u64,
    left_out: usize,
}

#[derive(Serialize)]
pub struct Destinations {
    pub unlisted: Group,
    pub refused: Group,
    pub allowed: Group,
    /// Decisions that were enforced but not recorded.
    pub dropped: u64,
}

/// Like the record's entries: `host`, `host:port` or `udp://host:port`.
pub fn place(event: &Event) -> String {
    let (host, port, protocol) = (event.host.clone(), event.port, event.protocol);
    let denied = Denied {
        host,
        port,
        protocol,
        reason: String::new(),
        count: 0,
    };
    denied.to_string()
}

pub fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Allowed => "allowed",
        Verdict::Refused => "refused",
        Verdict::Unlisted => "unlisted",
    }
}

impl Destinations {
    /// Without events, the refusals come from the record.
    pub fn of(record: &Record, events: &[Event]) -> Self {
        let recorded = record
            .denied
            .iter()
            .filter(|_| events.is_empty())
            .map(|denied| Event {
                reason: denied.reason.clone(),
                count: denied.count,
                ..Event::now(
                    Verdict::Refused,
                    denied.host.clone(),
                    denied.port,
                    denied.protocol,
                )
            });
        let recorded: Vec<_> = recorded.collect();
        let (dropped, events): (Vec<_>, Vec<_>) =
            events.iter().chain(&recorded).partition(|e| e.is_dropped());
        let group = |verdict| {
            Group::of(
                events
                    .iter()
                    .copied()
                    .filter(|e| e.verdict == verdict)
                    .collect(),
            )
        };
        Self {
            unlisted: group(Verdict::Unlisted),
            refused: group(Verdict::Refused),
            allowed: group(Verdict::Allowed),
            dropped: total(&dropped),
        }
    }

    pub fn render(&self, id: &AttemptId) -> Markup {
        let groups = [&self.unlisted, &self.refused, &self.allowed];
        if groups.iter().all(|group| group.rows.is_empty()) {
            return nothing("No destination is recorded.");
        }
        let more = groups.iter().map(|group| group.left_out).sum();
        html! {
            .card.scroll {
                table {
                    thead { tr { th { "Verdict" } th { "Destination" } th { "Rule" } th { "Upload risk" } th.number { "Times" } } }
                    tbody { @for row in groups.iter().flat_map(|group| &group.rows) { (row.render()) } }
                }
            }
            (left_out(more, "row", &format!("ams log {id} --events")))
        }
    }
}

fn total(events: &[&Event]) -> u64 {
    events
        .iter()
        .fold(0, |sum, event| event.count.saturating_add(sum))
}

impl Group {
    fn of(events: Vec<&Event>) -> Self {
        let is_lookup = |event: &Event| event.protocol == Protocol::Dns;
        let connected: HashSet<_> = events
            .iter()
            .filter(|e| !is_lookup(e))
            .map(|e| &e.host)
            .collect();
        let mut counts = BTreeMap::<_, u64>::new();
        // A lookup that led to a connection says nothing more.
        for event in events
            .iter()
            .filter(|e| !is_lookup(e) || !connected.contains(&e.host))
        {
            let count = counts
                .entry((place(event), &event.rule, &event.reason, &event.remedy))
                .or_default();
            *count = count.saturating_add(event.count);
        }
        let destinations = counts
            .keys()
            .map(|key| &key.0)
            .collect::<HashSet<_>>()
            .len();
        let mut rows: Vec<_> = counts.into_iter().collect();
        let all = rows.len();
        rows.sort_by_key(|(_, count)| Reverse(*count));
        // Each rule and each reason gets a row before any gets another, so a flood hides none.
        let mut turns = HashMap::<_, usize>::new();
        let mut rows: Vec<_> = rows
            .into_iter()
            .map(|row| {
                (
                    *turns
                        .entry((row.0.1, row.0.2))
                        .and_modify(|turn| *turn += 1)
                        .or_default(),
                    row,
                )
            })
            .collect();
        rows.retain(|(turn, _)| *turn < ROWS_A_RULE || all <= MAX_ROWS);
        rows.sort_by_key(|(turn, _)| *turn);
        let rows = rows.into_iter().take(MAX_ROWS).filter_map(
            |(_, ((destination, rule, reason, remedy), count))| {
                let verdict = events.first()?.verdict;
                let opening = if verdict == Verdict::Allowed {
                    rule
                } else {
                    remedy
                };
                Some(DestinationRow {
                    risk: opening
                        .as_ref()
                        .and_then(|rule| Some(Risk::of(&rule.parse().ok()?))),
                    rule: rule.clone(),
                    reason: reason.clone(),
                    remedy: remedy.clone(),
                    destination,
                    verdict,
                    count,
                })
            },
        );
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| Reverse((row.risk, row.count)));
        Self {
            left_out: all - rows.len(),
            rows,
            destinations,
            decisions: total(&events),
        }
    }
}

impl DestinationRow {
    fn render(&self) -> Markup {
        html! {
            tr {
                td { span class={ "tag " (word(self.verdict)) } { (word(self.verdict)) } }
                td { code { (shown(&self.destination)) } }
                td {
                    @if let Some(rule) = &self.rule { code { (shown(rule)) } }
                    @if !self.reason.is_empty() { div { (shown(&self.reason)) } }
                    @if let Some(rule) = &self.remedy {
                        small { "To permit it: " code.copy { "--allow " (shown(&*shell_words::quote(rule))) } }
                    }
                }
                td {
                    @if let Some(risk) = self.risk {
                        span.warn[risk >= Risk::Upload] { (risk) }
                        @if self.verdict == Verdict::Refused { span.nothing { ", if permitted" } }
                        small { (risk.meaning()) }
                    }
                }
                td.number { (number(self.count)) }
            }
        }
    }
}
