//! The report for a pull request's body, or a job's summary.
//!
//! Forges turn bare addresses into links and `@name` into a notification, whatever is escaped. So all
//! that an attempt could have chosen stands in code, and no table is used, whose bars would end that.

use std::fmt::Display;

use super::destinations::Destinations;
use super::diff;
use super::text::shown;
use super::verdict::{OverallVerdict, Tone};
use crate::store::artifacts::Artifact;
use crate::types::record::Record;
use crate::util::text::{counted, for_log};

/// Together they stay within the 65,536 characters of a pull request on GitHub.
const LIST_BYTES: usize = 4000;
const PATCH_BYTES: usize = 30_000;
const ITEM_BYTES: usize = 400;

pub fn render(
    record: &Record,
    earlier: &[Record],
    verdict: &OverallVerdict,
    network: &Destinations,
    artifacts: &[Artifact],
    patch: &[u8],
) -> String {
    let (id, files) = (&record.attempt_id, diff::summaries(patch));
    let mut text = format!(
        "## {}\n\nAttempt {} of {}",
        verdict.headline,
        code(id),
        code(&record.program)
    );
    text.extend(
        record
            .title
            .iter()
            .map(|title| format!(": {}", code(title))),
    );
    text += "\n";
    let to_check = verdict
        .findings
        .iter()
        .filter(|finding| finding.tone != Tone::Good);
    text += &list("To check", to_check.map(|finding| code(&finding.text)));
    let changes = record
        .changes
        .map(|changes| format!("Changes: {changes}"))
        .unwrap_or("Changes".into());
    text += &list(
        &changes,
        files
            .iter()
            .map(|(name, rest)| format!("{} {}", code(name), code(rest))),
    );
    text += &block(patch);
    text += &list("Findings", record.findings.iter().map(code));
    text += &list(
        "Database",
        record
            .schema_changes
            .iter()
            .map(code)
            .chain(record.data_changes.iter().map(code)),
    );
    text += &list(
        "Steps",
        record
            .steps
            .iter()
            .filter(|_| record.steps.len() > 1)
            .map(code),
    );
    text += &list(
        "It continues",
        earlier
            .iter()
            .map(|one| format!("{}, which {}", code(&one.attempt_id), one.ending())),
    );
    text += &list(
        "Artifacts",
        artifacts
            .iter()
            .map(|file| format!("{}, {}", code(&file.name), counted(file.size, "byte"))),
    );
    let rows = [&network.unlisted, &network.refused, &network.allowed]
        .into_iter()
        .flat_map(|group| &group.rows);
    text + &list(
        "Destinations",
        rows.map(|row| format!("{} {}", row.verdict, code(&row.destination))),
    )
}

/// Longer than any run of backticks in `text`, so that nothing there closes it.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn code(text: impl Display) -> String {
    let text = shown(text.to_string());
    let (start, rest) = text.split_at(text.floor_char_boundary(ITEM_BYTES));
    // Renderers limit the length of a fence.
    let text = for_log(start).replace("````", "``` `") + if rest.is_empty() { "" } else { "…" };
    let (fence, gap) = (
        fence(&text, 1),
        if text.is_empty() || text.contains('`') {
            " "
        } else {
            ""
        },
    );
    format!("{fence}{gap}{text}{gap}{fence}")
}

/// Empty without items.
fn list(heading: &str, items: impl Iterator<Item = String>) -> String {
    let (mut lines, mut more) = (String::new(), 0);
    for item in items {
        match more == 0 && lines.len() + item.len() < LIST_BYTES {
            true => lines += &format!("- {item}\n"),
            false => more += 1,
        }
    }
    lines.extend((more > 0).then(|| format!("- and {more} more\n")));
    if lines.is_empty() {
        lines
    } else {
        format!("\n### {heading}\n\n{lines}")
    }
}

fn block(patch: &[u8]) -> String {
    let (mut text, mut is_binary, mut lines) = (
        String::new(),
        false,
        patch.split_inclusive(|byte| *byte == b'\n'),
    );
    while text.len() < PATCH_BYTES
        && let Some(line) = lines.next()
    {
        is_binary =
            line.starts_with(b"GIT binary patch") || is_binary && !line.starts_with(b"diff --git ");
        if !is_binary {
            let line = for_log(&shown(line)).replace("````", "``` `");
            text += &match line.split_at(line.floor_char_boundary(ITEM_BYTES)) {
                (whole, "") => format!("{whole}\n"),
                (start, rest) => format!("{} … ({} more bytes)\n", start.trim_end(), rest.len()),
            };
        }
    }
    let (fence, more) = (fence(&text, 3), lines.count());
    let more = match more {
        0 => String::new(),
        _ => format!("\n{} left out.\n", counted(more as u64, "line")),
    };
    if text.is_empty() {
        text
    } else {
        format!(
            "\n<details><summary>The diff</summary>\n\n{fence}diff\n{text}{fence}\n{more}\n</details>\n"
        )
    }
}
