//! The usual mistakes in YAML, each with its fix.

use std::borrow::Cow;

use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

use super::error::{Fault, MAX_ALIASES, MAX_DEPTH, MAX_TEXT, MAX_VALUES};

const NO_BREAK_SPACE: char = '\u{a0}';

/// As YAML counts them: a lone CR ends a line too.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// Text pasted from a web page is indented with no-break spaces.
pub fn plain_indentation(text: &str) -> Cow<'_, str> {
    if !text.contains(NO_BREAK_SPACE) {
        return text.into();
    }
    let lines = text.split_inclusive(['\n', '\r']).map(|line| {
        let rest = line.trim_start_matches([' ', NO_BREAK_SPACE]);
        line[..line.len() - rest.len()].replace(NO_BREAK_SPACE, " ") + rest
    });
    lines.collect()
}

/// Refuses what the parser would accept, and read in another way than was meant.
pub fn refuse_misread(text: &str) -> Result<(), Fault> {
    let is_json = text.trim_start().starts_with(['{', '/']);
    for (line, source) in (1..).zip(lines(text)) {
        // The parser would take a NUL for the end of the file, and drop the rules after it.
        let problem = if source.contains('\0') {
            "this is not a text file, or is UTF-16 without a byte-order mark: save it as UTF-8"
        } else if source.starts_with('\u{feff}') {
            "this line starts with a stray byte-order mark (U+FEFF): delete it"
        } else if is_json && source.trim_start().starts_with("//") {
            // YAML would read such a comment as part of the next key.
            "JSON has no // comments: remove this line"
        } else {
            continue;
        };
        return Err(Fault::at(line, problem));
    }
    Ok(())
}

/// Refuses characters that the author cannot have seen. `written` starts on line `first`.
pub fn refuse_odd_characters(written: &str, first: usize) -> Result<(), Fault> {
    let problem = |c| match c {
        char::REPLACEMENT_CHARACTER => Some("bytes that are not UTF-8: save the file as UTF-8"),
        NO_BREAK_SPACE => Some("a no-break space (U+00A0): type a plain space in its place"),
        '\u{200b}' | '\u{feff}' => Some("a zero-width space: delete it, or type the line again"),
        '\u{1a}' => Some("a Ctrl-Z character: delete it"),
        _ => None,
    };
    for (line, source) in (first..).zip(lines(written)) {
        if let Some(problem) = source.chars().find_map(problem) {
            return Err(Fault::at(line, format!("this line holds {problem}")));
        }
    }
    Ok(())
}

pub fn repeated(key: &str, line: usize, first: usize) -> Fault {
    Fault::at(
        line,
        format!("the key `{key}` is repeated: merge it with the one on line {first}"),
    )
}

/// Puts the fix for the usual mistakes in place of the parser's own words.
pub fn explain(error: &Error, text: &str) -> Fault {
    let (line, column) = error
        .location()
        .map_or((1, 1), |at| (at.line(), at.column()));
    let (line, column) = (line.max(1) as usize, column.max(1) as usize);
    let message = UserMessageFormatter.format_message(error.original_error());
    if let Some(problem) = limit(error, &message) {
        return Fault::at(line, problem);
    }
    // Such a character can upset the parser some lines later.
    for (line, source) in (1..).zip(lines(text)) {
        let before_comment = source.split('#').next().unwrap_or_default();
        if let Err(fault) = refuse_odd_characters(before_comment, line) {
            return fault;
        }
    }
    let source = lines(text).nth(line - 1).unwrap_or_default();
    let in_word = |c: &char| !c.is_whitespace() && !matches!(c, ',' | ']' | '}');
    let word = source.chars().skip(column - 1).take_while(in_word);
    let word: String = word.take(256).collect();
    let tabbed = |line: &str| line.trim_start_matches(' ').starts_with('\t');
    let problem = if let Error::RecursiveReferencesRequireWeakTypes { .. } = error.original_error()
    {
        "an alias cannot stand inside its own anchor: write it out".to_owned()
    } else if word.starts_with('*') {
        format!("YAML reads an unquoted * as an alias: write \"{word}\" in quotes")
    } else if source.starts_with("```") {
        "this is a Markdown fence, not YAML: remove both ``` lines".to_owned()
    } else if source.contains("::") && source.contains(']') {
        "YAML reads unquoted brackets as a list: write an IPv6 rule in quotes, as in \"[2001:db8::1]:443\"".to_owned()
    } else if let Some(ahead) = lines(text).skip(line - 1).take(2).position(tabbed) {
        // The parser may point at the value on the line before.
        let problem = "YAML does not allow tabs for indentation: use spaces";
        return Fault::at(line + ahead, problem);
    } else {
        format!("this is not valid YAML ({message}): check the indentation, quotes and brackets")
    };
    Fault::at(line, problem)
}

/// The limit that the file is past, if that is the error.
fn limit(error: &Error, message: &str) -> Option<String> {
    let too_deep = || format!("nesting is limited to {MAX_DEPTH} levels: flatten this");
    Some(match error.budget_breach() {
        // The scanner reads ahead, and can meet its own limit first.
        None if message.contains("recursion limit") => too_deep(),
        None => return None,
        Some(BudgetBreach::Depth { .. }) => too_deep(),
        Some(BudgetBreach::Aliases { .. }) => {
            format!("a policy may use {MAX_ALIASES} aliases: write the rest out")
        }
        Some(_) => format!(
            "with its aliases written out, a policy is limited to {MAX_VALUES} values and {} MiB: \
             use fewer",
            MAX_TEXT >> 20
        ),
    })
}
