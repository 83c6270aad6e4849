//! The facts of a report, and its three forms.

use anyhow::Result;
use serde_json::{Value, json};

use super::commands::{self, Next};
use super::destinations::Destinations;
use super::verdict::OverallVerdict;
use super::{diff, lists, markdown, output, page, timeline};
use crate::policy::suggest;
use crate::store::artifacts;
use crate::store::layout::{Evidence, StateDir};
use crate::types::event::Event;
use crate::types::record::Record;

pub struct Sources<'a> {
    pub state: &'a StateDir,
    pub record: Record,
    /// The attempts that it continues, the latest first.
    pub earlier: Vec<Record>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// Anyone else gets no commands, and learns nothing of this machine's package clients.
    pub is_for_operator: bool,
}

pub struct Report {
    record: Record,
    earlier: Vec<Record>,
    evidence: Evidence,
    events: Vec<Event>,
    destinations: Destinations,
    verdict: OverallVerdict,
    commands: Vec<Next>,
}

impl Report {
    pub fn of(
        Sources {
            state,
            record,
            earlier,
            mut warnings,
            notes,
            is_for_operator,
        }: Sources,
    ) -> Result<Self> {
        let evidence = state.evidence(&record.attempt_id);
        let mut events = evidence.all_events()?;
        events.retain(|event| !event.is_expected);
        let destinations = Destinations::of(
            &record,
            &events,
            &evidence,
            is_for_operator.then_some(state),
        )?;
        if !evidence.root().exists() {
            warnings.push("This host has only the record: the attempt ran elsewhere, or `ams gc` cleared its evidence.".into());
        }
        let commands = match is_for_operator {
            true => commands::of(&record, &suggest(events.iter().cloned(), state)?),
            false => Vec::new(),
        };
        let verdict = OverallVerdict::of(&record, &destinations, warnings, notes);
        Ok(Self {
            record,
            earlier,
            evidence,
            events,
            destinations,
            verdict,
            commands,
        })
    }

    pub fn json(&self) -> Value {
        json!({"record": self.record, "verdict": self.verdict, "destinations": self.destinations, "commands": self.commands})
    }

    pub fn page(&self, patch: Option<&[u8]>) -> Result<String> {
        let (record, id) = (&self.record, &self.record.attempt_id);
        let mut sections = vec![
            ("Changes", diff::render(record, patch)),
            ("Findings", lists::findings(record)),
            ("Schema", page::schema(record)),
            ("Steps", lists::steps(record)),
            ("Chain", lists::chain(record, &self.earlier)),
            (
                "Artifacts",
                lists::artifacts(id, &artifacts::list(&self.evidence.files())),
            ),
            ("Destinations", self.destinations.render(id)),
            ("Timeline", timeline::render(record, &self.events)),
            ("Output", output::render(id, &self.evidence)?),
        ];
        sections.retain(|(_, content)| !content.0.is_empty());
        Ok(page::render(
            record,
            &self.verdict,
            &self.destinations,
            &self.commands,
            &sections,
        )
        .0)
    }

    pub fn markdown(&self, patch: Option<&[u8]>) -> String {
        let files = artifacts::list(&self.evidence.files());
        markdown::render(
            &self.record,
            &self.earlier,
            &self.verdict,
            &self.destinations,
            &files,
            patch.unwrap_or_default(),
        )
    }
}
