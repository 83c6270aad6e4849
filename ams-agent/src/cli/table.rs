//! Data on stdout: aligned tables for people, JSON for programs.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::util::text::{for_log, inert, with_commands_broken};

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTABLE: Style = AnsiColor::Yellow.on_default();
const HEADING: Style = Style::new().bold();

/// Inert text, with a colour that only a terminal gets.
pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn styled(text: impl Display, style: Style) -> Self {
        let text = for_log(&inert(&text.to_string()));
        Self { text, style }
    }

    pub fn plain(text: impl Display) -> Self {
        Self::styled(text, Style::new())
    }

    /// A dash for `None`, so that every row has as many fields.
    pub fn optional(text: Option<impl Display>) -> Self {
        text.map_or_else(|| Self::plain("-"), Self::plain)
    }
}

#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// For a table without headings, use `Table::default()`.
    pub fn new(headings: &[&str]) -> Self {
        let row = headings.iter().map(|text| Cell::styled(text, HEADING));
        Self {
            rows: vec![row.collect()],
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub fn print(&self) -> io::Result<()> {
        print(self.render())
    }

    fn render(&self) -> String {
        let mut widths = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.text.width().max(*width);
            }
        }
        let mut page = String::new();
        for row in &self.rows {
            let mut gap = 0;
            for (Cell { text, style }, width) in row.iter().zip(&widths) {
                page += &format!("{}{style}{text}{style:#}", " ".repeat(gap));
                gap = width - text.width() + 2;
            }
            page.push('\n');
        }
        page
    }
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(inert_json(&serde_json::to_string_pretty(value)?) + "\n")
}

/// JSON escapes only the ASCII controls. This adds the rest that a terminal or a CI system would obey.
pub fn inert_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c > '~' && !inert(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            true => escaped += &format!("\\u{:04x}", u32::from(c)),
            false => escaped.push(c),
        }
    }
    with_commands_broken(&escaped, "\\u005b")
}

/// Writes text as it is, less its colours unless stdout is a terminal.
pub fn print(text: impl AsRef<str>) -> io::Result<()> {
    let mut stdout = anstream::stdout();
    let written = stdout.write_all(text.as_ref().as_bytes());
    unless_closed(written.and_then(|()| stdout.flush()))
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_value_and_loses_its_controls() {
        let text = "é\x7f\u{9b}\u{202e}";
        let json = inert_json(&serde_json::to_string(text).unwrap());
        assert_eq!(json, r#""é\u007f\u009b\u202e""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }

    #[test]
    fn columns_align_by_width_on_screen_and_controls_stay_text() {
        let mut table = Table::default();
        table.row([Cell::plain("日本"), Cell::plain("a\x1b")]);
        table.row([Cell::plain("x"), Cell::optional(None::<u8>)]);
        assert_eq!(table.render(), "日本  a\\u{1b}\nx     -\n");
    }
}
