//! A refusal in words, with what would permit it.

use crate::types::event::{Event, Protocol, Verdict, place};
use crate::util::text::inert;

pub fn how_to_ask(rule: &str) -> String {
    format!(
        "  from inside, ask the operator: ams request {} --reason TEXT --wait",
        quoted(rule)
    )
}

fn quoted(rule: &str) -> String {
    inert(&shell_words::quote(rule)).into_owned()
}

/// Who wanted what, why not, and what would permit it.
pub fn explanation(event: &Event) -> String {
    let mut wanted = place(&event.host, event.port, event.protocol);
    if event.protocol == Protocol::Dns {
        wanted += " (a lookup)";
    }
    let request = event
        .request
        .as_ref()
        .map(|request| format!(" ({request})"))
        .unwrap_or_default();
    let verb = match event.verdict {
        Verdict::Refused => "refused",
        Verdict::Unlisted => "let through",
        Verdict::Allowed => "allowed, but it failed",
    };
    let program = event.program.as_deref().unwrap_or("a program");
    let line = format!(
        "{verb}: {program} wanted {wanted}{request}: {}",
        event.reason
    );
    match &event.remedy {
        Some(rule) => {
            let preset = event
                .preset
                .as_ref()
                .map(|name| format!("--preset {}, or ", quoted(name)));
            format!(
                "{}; to permit it: {}--allow {}",
                inert(&line),
                preset.unwrap_or_default(),
                quoted(rule)
            )
        }
        None => inert(&line).into_owned(),
    }
}
