//! What the reviewer can type next.

use serde::Serialize;

use crate::policy::Suggestion;
use crate::types::record::Record;

/// Longer flags are better read as a policy.
const FLAG_BYTES: usize = 200;

#[derive(Serialize)]
pub struct Next {
    pub purpose: &'static str,
    pub command: String,
}

pub fn of(record: &Record, suggestion: &Suggestion) -> Vec<Next> {
    let mut commands = Vec::new();
    let mut offer = |purpose, command| commands.push(Next { purpose, command });
    let id = &record.attempt_id;
    if !record.status.is_final() {
        offer("Stop it", format!("ams stop {id}"));
    } else if record.unsaved {
        offer("Save its work", "ams gc".to_owned());
    } else if record.branch.is_some() && record.outcome.is_none() {
        match record.review().needs_approval() {
            false => offer("Merge", format!("ams merge {id}")),
            true => offer(
                "Merge, schema and all",
                format!("ams merge {id} --approve-schema"),
            ),
        }
        offer("Discard", format!("ams discard {id}"));
    }
    let mut flags = Vec::from_iter(suggestion.presets.iter().map(|p| format!("--preset {p}")));
    for rule in &suggestion.allow {
        // The attempt chose what these rules hold.
        flags.push(format!("--allow {}", shell_words::quote(&rule.to_string())));
    }
    let flags = flags.join(" ");
    if (1..=FLAG_BYTES).contains(&flags.len()) {
        offer("Allow for one run", format!("ams run {flags} -- COMMAND"));
    }
    if !flags.is_empty() {
        offer("Allow in the policy", format!("ams policy suggest {id}"));
    }
    commands
}
