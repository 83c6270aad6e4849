//! The usual mistakes in YAML, each with its fix.

use saphyr_parser::ScanError;

use crate::policy::error::Fault;

pub(super) const MAX_DEPTH: usize = 32;

/// Refuses what the parser would accept, and read in another way than was meant.
pub(super) fn refuse_misread(text: &str) -> Result<(), Fault> {
    // The parser would take a NUL for the end of the file, and drop the rules after it.
    if let Some(line) = text.lines().position(|line| line.contains('\0')) {
        return Err(Fault::at(
            line + 1,
            "this is not a text file: save it as UTF-8",
        ));
    }
    // YAML would read such a comment as part of the next key.
    let is_json = text.trim_start().starts_with(['{', '/']);
    if let Some(line) = text
        .lines()
        .position(|line| is_json && line.trim_start().starts_with("//"))
    {
        return Err(Fault::at(
            line + 1,
            "JSON has no // comments: remove this line",
        ));
    }
    Ok(())
}

pub(super) fn too_deep(line: usize) -> Fault {
    Fault::at(
        line,
        format!("nesting is limited to {MAX_DEPTH} levels: flatten this"),
    )
}

pub(super) fn repeated(key: &str, line: usize, first: usize) -> Fault {
    Fault::at(
        line,
        format!("the key `{key}` is repeated: merge it with the one on line {first}"),
    )
}

/// Puts the fix for the usual mistakes in place of the parser's own words.
pub(super) fn explain(error: &ScanError, text: &str) -> Fault {
    let (line, column) = (error.marker().line(), error.marker().col());
    let source = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let word = |start: &str| -> String {
        let ends = |c: &char| c.is_whitespace() || matches!(c, ',' | ']' | '}');
        start.chars().take_while(|c| !ends(c)).take(256).collect()
    };
    let here = word(&source.chars().skip(column).collect::<String>());
    let tabbed = |line: &str| line.trim_start_matches(' ').starts_with('\t');
    let problem = if here.starts_with('*') {
        format!("YAML reads an unquoted * as an alias: write \"{here}\" in quotes")
    } else if error.info().contains("recursion") {
        return too_deep(line);
    } else if source.starts_with("```") {
        "this is a Markdown fence, not YAML: remove both ``` lines".to_owned()
    } else if source.contains("::") && source.contains(']') {
        "YAML reads unquoted brackets as a list: write an IPv6 rule in quotes, as in \"[2001:db8::1]:443\"".to_owned()
    } else if let Some(ahead) = text
        .lines()
        .skip(line.saturating_sub(1))
        .take(2)
        .position(tabbed)
    {
        // The parser may point at the value on the line before.
        return Fault::at(
            line + ahead,
            "YAML does not allow tabs for indentation: use spaces",
        );
    } else {
        format!(
            "this is not valid YAML ({}): check the indentation, quotes and brackets",
            error.info()
        )
    };
    Fault::at(line, problem)
}
