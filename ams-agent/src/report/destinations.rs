//! Where the attempt went or tried to go, by which rule, and how much could leave that way.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use maud::{Markup, html};
use serde::Serialize;

use super::text::{left_out, shown};
use crate::policy::{self, Labels, Risk};
use crate::rules::{Rule, Target};
use crate::store::layout::{Evidence, StateDir};
use crate::types::event::{Event, Protocol, Verdict, place};
use crate::types::id::AttemptId;
use crate::types::record::Record;
use crate::util::text::number;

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
    /// Those that have that rule.
    presets: Vec<String>,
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

impl Destinations {
    /// Without events, the refusals come from the record.
    pub fn of(
        record: &Record,
        events: &[Event],
        evidence: &Evidence,
        state: Option<&StateDir>,
    ) -> anyhow::Result<Self> {
        let denied = record.denied.iter().filter(|_| events.is_empty());
        let recorded = Vec::from_iter(denied.map(|d| Event {
            reason: d.reason.clone(),
            count: d.count,
            ..Event::now(Verdict::Refused, d.host.clone(), d.port, d.protocol)
        }));
        let (dropped, events): (Vec<_>, Vec<_>) =
            events.iter().chain(&recorded).partition(|e| e.is_dropped());
        let mut all = Self {
            unlisted: Group::of(Verdict::Unlisted, events.clone()),
            refused: Group::of(Verdict::Refused, events.clone()),
            allowed: Group::of(Verdict::Allowed, events.clone()),
            dropped: total(&dropped),
        };
        all.label(evidence, state)?;
        Ok(all)
    }

    /// Names the presets of each rule: the attempt's own, or else, with a `state`, those that would have it here.
    fn label(&mut self, evidence: &Evidence, state: Option<&StateDir>) -> anyhow::Result<()> {
        let own = Labels::read(&evidence.labels()).unwrap_or_else(|error| {
            log::warn!("{} is left out: {error}", evidence.labels().display());
            Labels::default()
        });
        // Asking the caller's package clients takes a while, so it waits for a rule that needs it.
        let mut others = None;
        for group in [&mut self.unlisted, &mut self.refused, &mut self.allowed] {
            for row in &mut group.rows {
                let Some(rule) = row.opening() else { continue };
                let mut found = own.of(&rule);
                if let Some(state) = state
                    && found.is_none()
                    && matches!(rule.target(), Target::Name(_))
                {
                    found = match &others {
                        Some(labels) => labels,
                        None => &*others.insert(policy::labels(state)?),
                    }
                    .of(&rule);
                }
                if let Some((presets, risk)) = found {
                    (row.presets, row.risk) = (presets, Some(risk));
                }
            }
            group.rows.sort_by_key(|row| Reverse((row.risk, row.count)));
        }
        Ok(())
    }

    pub fn render(&self, id: &AttemptId) -> Markup {
        let groups = [&self.unlisted, &self.refused, &self.allowed];
        if groups.iter().all(|group| group.rows.is_empty()) {
            return html! {};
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
    let counts = events.iter().map(|event| event.count);
    counts.fold(0, u64::saturating_add)
}

impl Group {
    fn of(verdict: Verdict, mut events: Vec<&Event>) -> Self {
        events.retain(|event| event.verdict == verdict);
        let decisions = total(&events);
        // A lookup that led to a connection says nothing more.
        let connections = events.iter().filter(|e| e.protocol != Protocol::Dns);
        let connected: HashSet<_> = connections.map(|&event| &event.host).collect();
        events.retain(|e| e.protocol != Protocol::Dns || !connected.contains(&e.host));

        let mut counts = BTreeMap::<_, u64>::new();
        for event in events {
            let destination = place(&event.host, event.port, event.protocol);
            let key = (destination, &event.rule, &event.reason, &event.remedy);
            let count = counts.entry(key).or_default();
            *count = count.saturating_add(event.count);
        }
        let places: HashSet<_> = counts.keys().map(|key| &key.0).collect();
        let (destinations, all) = (places.len(), counts.len());
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, count)| Reverse(*count));

        // Each rule and each reason gets a row before any gets another, so a flood hides none.
        let (mut turns, mut rounds) = (HashMap::<_, usize>::new(), BTreeMap::<_, Vec<_>>::new());
        for row @ ((_, rule, reason, _), _) in &counts {
            let turn = turns.entry((rule, reason)).or_default();
            if *turn < ROWS_A_RULE || all <= MAX_ROWS {
                rounds.entry(*turn).or_default().push(row);
            }
            *turn += 1;
        }
        let mut rows = Vec::new();
        for (key, count) in rounds.into_values().flatten().take(MAX_ROWS) {
            let (destination, rule, reason, remedy) = key.clone();
            let mut row = DestinationRow {
                risk: None,
                presets: Vec::new(),
                rule: rule.clone(),
                reason: reason.clone(),
                remedy: remedy.clone(),
                count: *count,
                destination,
                verdict,
            };
            row.risk = row.opening().as_ref().map(Risk::of);
            rows.push(row);
        }
        Self {
            left_out: all - rows.len(),
            rows,
            destinations,
            decisions,
        }
    }
}

impl DestinationRow {
    /// The rule that allowed it, or that would.
    fn opening(&self) -> Option<Rule> {
        let text = match self.verdict {
            Verdict::Allowed => self.rule.as_ref(),
            _ => self.remedy.as_ref(),
        };
        text?.parse().ok()
    }

    fn render(&self) -> Markup {
        html! {
            tr {
                td { span class={ "tag " (self.verdict) } { (self.verdict) } }
                td { code { (shown(&self.destination)) } }
                td {
                    @if let Some(rule) = &self.rule { code { (shown(rule)) } }
                    @if !self.reason.is_empty() { div { (shown(&self.reason)) } }
                    @if let Some(rule) = &self.remedy {
                        small { "To permit it: " code.copy { "--allow " (shown(&*shell_words::quote(rule))) } }
                    }
                    @if !self.presets.is_empty() { small { "preset " (shown(self.presets.join(", "))) } }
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
