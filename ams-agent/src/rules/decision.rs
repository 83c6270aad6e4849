//! What the rules say about one lookup, connection or request.

use super::Rule;
use super::index::Listed;
use crate::types::event::{Event, Verdict};

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Decision {
    pub verdict: Verdict,
    /// The rule that decided, if one did.
    pub rule: Option<String>,
    /// Why no rule allows it; empty if one does.
    pub reason: String,
    /// The rule that would permit it, if one can.
    pub remedy: Option<String>,
}

impl Decision {
    pub(super) fn allowed(rule: Option<&Rule>) -> Self {
        Self {
            verdict: Verdict::Allowed,
            rule: rule.map(Rule::to_string),
            reason: String::new(),
            remedy: None,
        }
    }

    pub(super) fn denied(by: &Listed) -> Self {
        Self {
            verdict: Verdict::Refused,
            rule: Some(by.rule.to_string()),
            reason: by.reason.clone(),
            remedy: None,
        }
    }

    pub(super) fn unlisted(permissive: bool, reason: String, remedy: Option<Rule>) -> Self {
        Self {
            verdict: if permissive {
                Verdict::Unlisted
            } else {
                Verdict::Refused
            },
            rule: None,
            reason,
            remedy: remedy.as_ref().map(Rule::to_string),
        }
    }

    /// Allowed by a rule, or let through by `--permissive`.
    pub fn passes(&self) -> bool {
        self.verdict != Verdict::Refused
    }

    /// Refused by `deny` or as protected, so that no allow rule or grant can open it.
    pub fn is_denial(&self) -> bool {
        !self.passes() && self.rule.is_some()
    }

    pub fn fill(self, event: Event) -> Event {
        Event {
            verdict: self.verdict,
            rule: self.rule,
            reason: self.reason,
            remedy: self.remedy,
            ..event
        }
    }
}
