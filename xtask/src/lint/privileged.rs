//! The code that runs as root is small, and calls nothing else of the crate.

use std::collections::BTreeSet;

use anyhow::Result;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;

use super::references::Reference;
use super::scopes::Target;
use super::source::SourceFile;
use super::tree::Tree;

const ROOT: &str = "enforcer::root";
const MAY_IMPORT: &[&str] = &["enforcer::protocol", "util", "types"];
const COUNTED: &[&str] = &[ROOT, "enforcer::protocol", "util::sys"];
const LIMIT: usize = 2000;
const PAGE: &str = "docs/internals/architecture.md";

pub fn check_imports(references: &[Reference]) -> Vec<String> {
    let mut violations = Vec::new();
    for reference in references.iter().filter(|it| it.from.is_in(&[ROOT])) {
        if let Target::Item(place, name) = &reference.target
            && !place.is_in(&[ROOT])
            && !place.is_in(MAY_IMPORT)
        {
            violations.push(format!(
                "{}: `{name}` is in {}, and {ROOT} may use only {}",
                reference.from.at(reference.line),
                place.file,
                MAY_IMPORT.join(", ")
            ));
        }
    }
    violations.dedup();
    violations
}

pub fn check_size(tree: &Tree, files: &[SourceFile]) -> Result<Vec<String>> {
    let mut violations = Vec::new();
    let mut lines = 0;
    for module in COUNTED {
        let inside = files.iter().filter(|file| file.place.is_in(&[module]));
        let count: usize = inside
            .map(|file| lines_of_code(file.syntax.to_token_stream()).len())
            .sum();
        if count == 0 {
            violations.push(format!(
                "{module} has no code, so the count of privileged lines is wrong"
            ));
        }
        lines += count;
    }
    if lines >= LIMIT {
        violations.push(format!(
            "{lines} lines run as root; keep them under {LIMIT}"
        ));
    }
    let sentence = match (lines + 50) / 100 {
        hundreds @ ..10 => format!("About {} lines", hundreds * 100),
        hundreds => format!("About {},{}00 lines", hundreds / 10, hundreds % 10),
    };
    if !tree.read(PAGE)?.replace('\n', " ").contains(&sentence) {
        violations.push(format!(
            "{PAGE}: {lines} lines run as root, so say \"{sentence}\""
        ));
    }
    Ok(violations)
}

/// The lines that hold a token. Doc comments are tokens too, and are left out.
fn lines_of_code(tokens: TokenStream) -> BTreeSet<usize> {
    let mut lines = BTreeSet::new();
    for token in tokens {
        let span = token.span();
        let is_comment = |text: String| text.starts_with("//") || text.starts_with("/*");
        if span.source_text().is_none_or(is_comment) {
            continue;
        }
        let (first, last) = (span.start().line, span.end().line);
        match token {
            TokenTree::Group(group) => {
                lines.extend([first, last]);
                lines.extend(lines_of_code(group.stream()));
            }
            _ => lines.extend(first..=last),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lint::test_support::{references, sources, tree};

    /// Two of the lines outside `root` count.
    fn with_root(root: &str) -> [(&str, &str); 7] {
        [
            ("lib.rs", "mod enforcer; mod store; mod util;"),
            ("enforcer/mod.rs", "mod protocol; mod root;"),
            ("enforcer/protocol.rs", "pub struct Request;"),
            ("enforcer/root.rs", root),
            ("store.rs", "pub struct Ledger;"),
            ("util/mod.rs", "pub mod sys; pub use crate::store::Ledger;"),
            ("util/sys.rs", "pub fn fork() {}"),
        ]
    }

    fn size_violations(lines: usize, page: &str) -> Vec<String> {
        let (_directory, tree) = tree(&[(PAGE, page)]);
        let root = "struct S;\n".repeat(lines - 2);
        check_size(&tree, &sources(&with_root(&root))).unwrap()
    }

    #[test]
    fn root_uses_nothing_else_even_through_a_re_export() {
        let root = "use super::protocol::Request; use crate::util::sys::fork;
            use crate::util::Ledger;";
        assert_eq!(
            check_imports(&references(&with_root(root))),
            [
                "ams-agent/src/enforcer/root.rs:2: `Ledger` is in store.rs, \
              and enforcer::root may use only enforcer::protocol, util, types"
            ]
        );
    }

    #[test]
    fn the_page_states_the_nearest_hundred() {
        assert_eq!(size_violations(1849, "About 1,800\nlines"), [""; 0]);
        assert_eq!(
            size_violations(1850, "About 1,800 lines"),
            [
                "docs/internals/architecture.md: 1850 lines run as root, so say \"About 1,900 lines\""
            ]
        );
    }

    #[test]
    fn the_limit_holds_whatever_the_page_says() {
        assert_eq!(size_violations(1999, "About 2,000 lines"), [""; 0]);
        assert_eq!(
            size_violations(2000, "About 2,000 lines"),
            ["2000 lines run as root; keep them under 2000"]
        );
    }

    #[test]
    fn a_module_that_has_moved_away_is_noticed() {
        let (_directory, tree) = tree(&[(PAGE, "About 0 lines")]);
        let violations = check_size(&tree, &sources(&[("lib.rs", "")])).unwrap();
        assert_eq!(violations.len(), COUNTED.len(), "{violations:?}");
    }

    #[test]
    fn blanks_comments_and_tests_are_not_counted() {
        let code = "//! A file.

            /// A function.
            fn f() {
                /* A reason,
                   at length. */
                g(\"two
                   lines\"); // Another.
            }
            #[cfg(test)]
            mod tests {}";
        let tokens = sources(&[("lib.rs", code)])[0].syntax.to_token_stream();
        assert_eq!(lines_of_code(tokens), [4, 7, 8, 9].into());
    }
}
