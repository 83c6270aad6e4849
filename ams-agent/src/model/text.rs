//! Text on its way to a terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Write;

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

/// Writes one of ams's own messages to stderr, each line inert and behind `ams:`.
///
/// A closed stderr is ignored: a lost message must not stop the saving of an attempt's work.
pub fn say(message: impl Display) {
    let message = message.to_string();
    let lines = message.lines().map(|l| ["ams: ", &inert(l), "\n"].concat());
    let _ = std::io::stderr().write_all(lines.collect::<String>().as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_escaped_and_letters_are_not() {
        assert_eq!(inert("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
    }
}
