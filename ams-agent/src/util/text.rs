//! Text: from bytes, and on its way to a terminal.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;

/// UTF-8, or UTF-16 after a byte-order mark. The mark is dropped, and invalid bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Whether [`decode`] met bytes that are no text here. UTF-16 without its mark shows as NULs.
pub fn is_garbled(text: &str) -> bool {
    text.contains([char::REPLACEMENT_CHARACTER, '\0'])
}

/// Escapes whatever a terminal would obey or reorder, line breaks included.
pub fn inert(text: &str) -> Cow<'_, str> {
    let obeyed = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(obeyed) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if obeyed(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// Breaks what a CI system would take for a command in its log: `::error::` at the start of a line,
/// and `##[group]` or `##vso[...]` anywhere.
pub fn for_log(line: &str) -> String {
    let line = with_commands_broken(line, "\\[");
    match line
        .trim_start()
        .strip_prefix("::")
        .is_some_and(|rest| rest.contains("::"))
    {
        true => line.replacen("::", "\\::", 1),
        false => line,
    }
}

/// Puts `bracket` in the place of each that opens such a command.
pub fn with_commands_broken(text: &str, bracket: &str) -> String {
    let mend = |piece: &str| match piece.strip_suffix('[') {
        Some(rest)
            if rest
                .trim_end_matches(|c: char| c.is_ascii_alphabetic())
                .ends_with("##") =>
        {
            [rest, bracket].concat()
        }
        _ => piece.to_owned(),
    };
    text.split_inclusive('[').map(mend).collect()
}

/// A line without its ending, in which only tabs still move the cursor.
pub fn tame(line: &[u8]) -> String {
    let text = String::from_utf8_lossy(line);
    let parts: Vec<_> = text
        .trim_end_matches(['\r', '\n'])
        .split('\t')
        .map(inert)
        .collect();
    parts.join("\t")
}

/// In its largest unit alone.
pub fn span(from: Timestamp, to: Timestamp) -> String {
    let length = Duration::try_from(to.duration_since(from)).unwrap_or_default();
    let units = [(86_400, "d"), (3_600, "h"), (60, "m"), (1, "s")];
    match units
        .iter()
        .find(|(seconds, _)| length.as_secs() >= *seconds)
    {
        Some((seconds, unit)) => format!("{}{unit}", length.as_secs() / seconds),
        None => format!("{}ms", length.as_millis()),
    }
}

/// The first `most` characters and `...`. `None` if it has no more.
pub fn shortened(text: &str, most: usize) -> Option<String> {
    let (end, _) = text.char_indices().nth(most)?;
    Some(format!("{}...", &text[..end]))
}

/// With its thousands apart.
pub fn number(value: u64) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", number(count))
}

/// How many items [`some_of`] names.
pub const NAMED: usize = 5;

/// Names the first few of `items` in a message.
pub fn some_of(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let named: Vec<_> = items
        .by_ref()
        .take(NAMED)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ci_system_finds_no_command_and_an_address_stays() {
        for (line, safe) in [
            (" ::error::x", r" \::error::x"),
            ("a ###[group] ##vso[b", r"a ###\[group] ##vso\[b"),
            ("::1 #[derive]", "::1 #[derive]"),
        ] {
            assert_eq!(for_log(line), safe);
        }
    }

    #[test]
    fn controls_are_escaped_and_letters_are_not() {
        assert_eq!(inert("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
    }
}
