//! The attempt's patch, file by file.

use maud::{Markup, html};

use super::text::{left_out, nothing, shown};
use crate::types::record::Record;
use crate::util::text::number;

const MAX_FILES: usize = 1000;
const LINES_A_FILE: usize = 1000;
const LINES_IN_ALL: usize = 10_000;
/// A longer file, such as a lock file, starts folded.
const OPEN_LINES: usize = 300;

#[derive(Default)]
struct File<'a> {
    name: &'a [u8],
    /// What the patch says besides lines: new, deleted, renamed, binary, or of another mode.
    marks: Vec<String>,
    added: u64,
    removed: u64,
    lines: Vec<&'a [u8]>,
    unshown: usize,
}

pub fn render(record: &Record, patch: Option<&[u8]>) -> Markup {
    let patch = match (patch, &record.base_commit, &record.branch) {
        (Some(patch), ..) => patch,
        _ if !record.status.is_final() => {
            return nothing("There is no patch until the attempt ends.");
        }
        _ if record.unsaved => return nothing("There is no patch until the work is saved."),
        (None, Some(base), Some(branch)) => {
            let command = format!("git diff {base} {branch}");
            return html! { p.left-out { "The patch is too large or too old to be stored here. See " code { (command) } } };
        }
        _ => return html! {},
    };
    let command = format!("ams diff {}", record.attempt_id);
    let (files, more) = files(patch);
    html! {
        @for file in &files { (file.render(&command)) }
        (left_out(more, "file", &command))
    }
}

/// Each of the first files by its name, with what has become of it.
pub fn summaries(patch: &[u8]) -> Vec<(String, String)> {
    let summary = |file: &File| {
        let marks = String::from_iter(file.marks.iter().map(|mark| format!(", {mark}")));
        (
            shown(file.name),
            format!("+{} -{}{marks}", file.added, file.removed),
        )
    };
    files(patch).0.iter().map(summary).collect()
}

/// The first files, and how many follow. Every line of a hunk has a prefix, so the contents of a
/// file cannot pass for a header.
fn files(patch: &[u8]) -> (Vec<File<'_>>, usize) {
    let mut files: Vec<File> = Vec::new();
    let (mut room, mut more, mut in_hunk) = (LINES_IN_ALL, 0, false);
    for line in patch.split(|byte| *byte == b'\n') {
        if let Some(names) = line.strip_prefix(b"diff --git ") {
            in_hunk = false;
            match files.len() {
                MAX_FILES => more += 1,
                _ => files.push(File {
                    name: second_name(names),
                    ..File::default()
                }),
            }
        } else if let Some(file) = files.last_mut().filter(|_| more == 0 && !line.is_empty()) {
            in_hunk |= line.starts_with(b"@@ ");
            match in_hunk {
                true => file.add_line(line, &mut room),
                false => file.add_header(line),
            }
        }
    }
    (files, more)
}

/// Of `a/NAME b/NAME`. Names that differ are given again by `rename to`.
fn second_name(names: &[u8]) -> &[u8] {
    let name = names.get(names.len() / 2 + 1..).unwrap_or(names);
    let quoted = || name.strip_prefix(b"\"b/")?.strip_suffix(b"\"");
    name.strip_prefix(b"b/").or_else(quoted).unwrap_or(name)
}

impl<'a> File<'a> {
    fn add_header(&mut self, line: &'a [u8]) {
        if let Some(name) = line.strip_prefix(b"rename to ") {
            self.name = name;
        }
        let text = shown(line);
        let kind = |mode| match mode {
            "100644" => "file",
            "100755" => "executable",
            "120000" => "symbolic link",
            _ => "submodule",
        };
        let mark = match text.rsplit_once(' ') {
            Some(("new file mode", mode)) => Some(format!("new {}", kind(mode))),
            Some(("new mode", "100644")) => Some("no longer executable".to_owned()),
            Some(("new mode", mode)) => Some(format!("now {}", kind(mode))),
            Some(("deleted file mode", _)) => Some("deleted".to_owned()),
            Some(("GIT binary", _)) => Some("binary".to_owned()),
            _ if text.starts_with("Binary files ") => {
                Some("binary, or too large to show".to_owned())
            }
            _ => text
                .strip_prefix("rename from ")
                .map(|old| format!("was {old}")),
        };
        self.marks.extend(mark);
    }

    fn add_line(&mut self, line: &'a [u8], room: &mut usize) {
        self.added += u64::from(line.starts_with(b"+"));
        self.removed += u64::from(line.starts_with(b"-"));
        if *room == 0 || self.lines.len() == LINES_A_FILE {
            self.unshown += 1;
        } else {
            *room -= 1;
            self.lines.push(line);
        }
    }

    fn render(&self, command: &str) -> Markup {
        let mut next = 0_u64;
        let rows = self.lines.iter().map(|line| {
            let text = shown(line);
            let (class, numbered) = match line.first() {
                Some(b'@') => {
                    next = first_new_line(&text).unwrap_or_default();
                    ("hunk", false)
                }
                Some(b'+') => ("added", true),
                Some(b'-') => ("removed", false),
                Some(b' ') => ("same", true),
                _ => ("hunk", false),
            };
            let number = numbered.then_some(next);
            next = next.saturating_add(u64::from(numbered));
            html! { div class=(class) data-line=[number] { (text) } }
        });
        html! {
            details.card.file open[self.lines.len() <= OPEN_LINES] {
                summary {
                    code { (shown(self.name)) }
                    @for mark in &self.marks { span.tag { (mark) } }
                    span.counts {
                        span.good { "+" (number(self.added)) } " "
                        span.bad { "−" (number(self.removed)) }
                    }
                }
                .lines { @for row in rows { (row) } }
                (left_out(self.unshown, "line", command))
            }
        }
    }
}

/// Of `@@ -OLD,COUNT +NEW,COUNT @@`.
fn first_new_line(hunk: &str) -> Option<u64> {
    let (_, new) = hunk.split_once(" +")?;
    new.split([',', ' ']).next()?.parse().ok()
}
