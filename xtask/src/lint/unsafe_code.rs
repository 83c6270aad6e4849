//! The workspace denies `unsafe_code`, and only a few modules may lift that.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;

use super::source::SourceFile;

const ALLOWED: &[&str] = &[
    "enforcer::root",
    "sandbox::confine",
    "sandbox::init",
    "util::sys",
];

pub fn check(files: &[SourceFile]) -> Vec<String> {
    let mut violations = Vec::new();
    for file in files.iter().filter(|file| !file.place.is_in(ALLOWED)) {
        for line in lines_that_allow(file.syntax.to_token_stream(), false) {
            violations.push(format!(
                "{}: `unsafe_code` is allowed only in {}",
                file.place.at(line),
                ALLOWED.join(", ")
            ));
        }
    }
    violations
}

/// Reads tokens, so that `cfg_attr` and the bodies of macros are seen too.
fn lines_that_allow(tokens: TokenStream, is_allowing: bool) -> Vec<usize> {
    let mut lines = Vec::new();
    let mut follows_level = false;
    for token in tokens {
        match &token {
            TokenTree::Group(group) => {
                lines.extend(lines_that_allow(group.stream(), follows_level))
            }
            TokenTree::Ident(lint) if is_allowing && lint == "unsafe_code" => {
                lines.push(lint.span().start().line);
            }
            _ => {}
        }
        follows_level = matches!(&token, TokenTree::Ident(level)
            if level == "allow" || level == "expect" || level == "warn");
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lint::test_support::sources;

    #[test]
    fn only_the_listed_modules_may_allow_it() {
        let violations = check(&sources(&[
            ("lib.rs", "#![deny(unsafe_code)] mod util;"),
            ("util/mod.rs", "mod sys; mod system; mod text;"),
            ("util/sys.rs", "#![allow(unsafe_code)]"),
            ("util/system.rs", "#![allow(unused, unsafe_code)]"),
            (
                "util/text.rs",
                "#[cfg(test)] #[allow(unsafe_code)] fn f() {}
                 #[cfg_attr(unix, expect(unsafe_code))] fn g() {}",
            ),
        ]));
        let places: Vec<_> = violations
            .iter()
            .flat_map(|it| it.split(": ").next())
            .collect();
        assert_eq!(
            places,
            [
                "ams-agent/src/util/system.rs:1",
                "ams-agent/src/util/text.rs:2"
            ]
        );
    }
}
