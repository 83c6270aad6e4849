//! How the attempt ended, and what a reviewer should look at first.

use std::collections::BTreeSet;

use serde::Serialize;

use super::destinations::{Destinations, Group};
use crate::policy::Risk;
use crate::types::record::{Outcome, Record, Status, StepStatus};
use crate::types::settings::DATABASE_PORTS;
use crate::util::text::{counted, number, some_of};

const FINDINGS_SHOWN: usize = 10;

#[derive(Clone, Copy, derive_more::Display, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Bad,
    Warn,
    Good,
}

#[derive(Serialize)]
pub struct Observation {
    pub tone: Tone,
    pub text: String,
}

#[derive(Serialize)]
pub struct OverallVerdict {
    pub tone: Tone,
    pub headline: String,
    /// The worst first.
    pub findings: Vec<Observation>,
}

impl OverallVerdict {
    pub fn of(
        record: &Record,
        destinations: &Destinations,
        warnings: Vec<String>,
        notes: Vec<String>,
    ) -> Self {
        let failure = record
            .failure
            .iter()
            .map(|failure| (Tone::Bad, format!("ams failed: {failure}")));
        let step = record.steps.iter().find(|step| {
            record.steps.len() > 1
                && !matches!(
                    step.status,
                    StepStatus::Succeeded
                        | StepStatus::Running
                        | StepStatus::Pending
                        | StepStatus::Skipped
                )
        });
        let all = failure
            .chain(step.map(|step| (Tone::Bad, format!("The step {step}"))))
            .chain(database(record))
            .chain(schema(record))
            .chain(network(destinations));
        let all = all.chain(warnings.into_iter().map(|text| (Tone::Warn, text)));
        let mut findings: Vec<_> = all.map(|(tone, text)| Observation { tone, text }).collect();
        findings.sort_by_key(|finding| finding.tone);
        let (tone, ended) = match (record.status, record.exit_code) {
            (Status::Succeeded, _) => (Tone::Good, "Succeeded".to_owned()),
            (Status::Failed, Some(code)) => (Tone::Bad, format!("Failed with status {code}")),
            (Status::Failed, None) => (Tone::Bad, "Failed".to_owned()),
            (Status::TimedOut, _) => (Tone::Bad, "Timed out".to_owned()),
            (Status::Interrupted, _) => (Tone::Bad, "Interrupted".to_owned()),
            (Status::Stopped, _) => (Tone::Warn, "Stopped".to_owned()),
            (Status::Preparing | Status::Running, _) => (Tone::Warn, "Not finished".to_owned()),
        };
        let (tone, rest) = match (record.outcome, findings.len() as u64) {
            (Some(Outcome::Reverted), _) => (Tone::Bad, ", and was merged and reverted".to_owned()),
            _ if record.unsaved => (Tone::Bad, ", but its work is not saved".to_owned()),
            (Some(outcome), _) => (tone, format!(", and was {outcome}")),
            (None, 0) if tone == Tone::Good => (tone, ", and nothing was refused".to_owned()),
            (None, 0) => (tone, String::new()),
            (None, count) => (tone, format!(", with {} to check", counted(count, "thing"))),
        };
        findings.extend(notes.into_iter().map(|text| Observation {
            tone: Tone::Good,
            text,
        }));
        Self {
            tone: findings.first().map_or(tone, |worst| worst.tone.min(tone)),
            headline: ended + &rest,
            findings,
        }
    }
}

fn database(record: &Record) -> Vec<(Tone, String)> {
    let (shown, rest) = record
        .findings
        .split_at(record.findings.len().min(FINDINGS_SHOWN));
    let mut lines = Vec::from_iter(shown.iter().map(|finding| (Tone::Bad, finding.to_string())));
    lines.extend((!rest.is_empty()).then(|| {
        (
            Tone::Bad,
            format!(
                "{} in `ams show`",
                counted(rest.len() as u64, "more finding")
            ),
        )
    }));
    let overwritten = Vec::from_iter(
        record
            .data_changes
            .iter()
            .filter(|change| change.overwrites()),
    );
    lines.extend((!overwritten.is_empty()).then(|| {
        (
            Tone::Warn,
            format!("It changed rows of {}", some_of(overwritten)),
        )
    }));
    lines
}

fn schema(record: &Record) -> Option<(Tone, String)> {
    let all = &record.schema_changes;
    let destructive: Vec<_> = all.iter().filter(|change| change.destructive).collect();
    let (tone, noun, changes) = match destructive[..] {
        [] => (Tone::Warn, "schema change", all.iter().collect()),
        _ => (Tone::Bad, "destructive schema change", destructive),
    };
    let objects = some_of(changes.iter().map(|change| &change.object));
    let count = counted(changes.len() as u64, noun);
    (!changes.is_empty()).then(|| (tone, format!("{count}: {objects}")))
}

fn network(all: &Destinations) -> Vec<(Tone, String)> {
    let sum_up = |tone, what: &str, group: &Group| {
        let count = counted(group.destinations as u64, "destination");
        let places: BTreeSet<_> = group.rows.iter().map(|row| &row.destination).collect();
        let which = match group.destinations {
            0 => return None,
            1..=3 => format!(": {}", some_of(places)),
            _ => String::new(),
        };
        Some((tone, format!("{count} {what}{which}")))
    };
    let mut findings = Vec::new();
    findings.extend(sum_up(
        Tone::Bad,
        "let through without a rule",
        &all.unlisted,
    ));
    findings.extend(sum_up(Tone::Warn, "refused", &all.refused));
    let allowed = all.allowed.rows.iter();
    let risky = allowed.filter(|row| row.risk >= Some(Risk::Upload));
    let risky: BTreeSet<_> = risky.flat_map(|row| &row.rule).collect();
    if !risky.is_empty() {
        let text = format!("Data could have left through {}", some_of(&risky));
        findings.push((Tone::Warn, text));
    }
    let is_database = |place: &&String| {
        DATABASE_PORTS
            .iter()
            .any(|port| place.ends_with(&format!(":{port}")))
    };
    let databases = BTreeSet::from_iter(
        all.allowed
            .rows
            .iter()
            .map(|row| &row.destination)
            .filter(is_database),
    );
    if !databases.is_empty() {
        findings.push((
            Tone::Warn,
            format!(
                "It reached a real database, and no fork, at {}",
                some_of(databases)
            ),
        ));
    }
    if all.dropped > 0 {
        let count = number(all.dropped);
        let text = format!("The rules held for {count} more decisions, which were not recorded");
        findings.push((Tone::Warn, text));
    }
    findings
}
