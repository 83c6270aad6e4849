//! The closing lines of a run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::store::layout::Evidence;
use crate::types::record::Record;
use crate::util::text::some_of;
use crate::workspace::Saved;

const FINDINGS_SHOWN: usize = 5;

/// `saved` is `None` for an attempt that worked in place, or whose work is not saved.
pub fn closing_lines(record: &Record, saved: Option<&Saved>, can_resume: bool) -> Vec<String> {
    let id = &record.attempt_id;
    let work = match (&record.branch, record.changes) {
        _ if record.unsaved => ", but its work is NOT saved".to_owned(),
        (Some(branch), Some(changes)) => format!(": {changes} on {branch}"),
        (Some(branch), None) => format!(": its work is on {branch}"),
        (None, _) if saved.is_some_and(|saved| !saved.holds_work()) => ": no changes".to_owned(),
        (None, _) => String::new(),
    };
    let mut lines = vec![format!("{id} {}{work}", record.ending())];
    lines.extend(saved.into_iter().flat_map(|saved| saved.notes.clone()));
    let mut next = Vec::new();
    if record.unsaved {
        next.push("ams gc".to_owned());
    } else if record.branch.is_some() {
        next.extend(["diff", "merge", "discard"].map(|verb| format!("ams {verb} {id}")));
    }
    if can_resume && !record.unsaved {
        next.push(format!("ams continue {id}"));
    }
    if !record.schema_changes.is_empty() {
        let mut changes: Vec<_> = record.schema_changes.iter().collect();
        changes.sort_by_key(|change| !change.destructive);
        lines.push(format!("schema: {}", some_of(changes)));
    }
    let (shown, rest) = record
        .findings
        .split_at(record.findings.len().min(FINDINGS_SHOWN));
    lines.extend(shown.iter().map(|finding| format!("finding: {finding}")));
    lines.extend((!rest.is_empty()).then(|| format!("`ams show {id}` has {} more", rest.len())));
    if !record.data_changes.is_empty() {
        lines.push(format!("rows: {}", some_of(&record.data_changes)));
    }
    if !record.denied.is_empty() {
        let places: BTreeSet<_> = record.denied.iter().map(ToString::to_string).collect();
        lines.push(format!("refused: {}", some_of(places)));
        next.push(format!("ams policy suggest {id}"));
    }
    if !next.is_empty() {
        lines.push(format!("next: {}", next.join("  or  ")));
    }
    lines
}

/// Where the work is that the branch could not take.
pub fn other_work(saved: &Saved, evidence: &Evidence) -> Vec<String> {
    let mut lines = Vec::new();
    if !saved.side_refs.is_empty() {
        lines.push(format!(
            "commits that are not on its branch are kept as {}",
            some_of(&saved.side_refs)
        ));
    }
    if saved.set_aside {
        lines.push(format!(
            "what a branch cannot hold, such as another repository's history, is kept in {}",
            evidence.aside().display()
        ));
    }
    lines.extend(saved.warnings.iter().map(|text| format!("warning: {text}")));
    lines
}

pub fn hook_warning(changed: &BTreeSet<PathBuf>) -> Option<String> {
    let files = some_of(changed.iter().map(|path| path.display()));
    (!changed.is_empty()).then(|| {
        format!(
            "warning: the attempt changed git hooks or config, which git obeys outside the \
             sandbox: read {files} before you run git here"
        )
    })
}
