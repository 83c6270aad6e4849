//! Only `cli` prints. Lower layers use the `log` crate.

use super::references::{Kind, Reference};
use super::scopes::Target;

/// `sandbox::terminal` relays the command's own streams, and `api::observe` writes the request log.
const ALLOWED: &[&str] = &["cli", "sandbox::terminal", "api::observe"];

pub fn check(references: &[Reference]) -> Vec<String> {
    let mut violations = Vec::new();
    for reference in references.iter().filter(|it| !it.from.is_in(ALLOWED)) {
        if let Target::External(path) = &reference.target
            && prints(path, reference.kind)
        {
            violations.push(format!(
                "{}: `{}` outside cli; use `log`, or return the text",
                reference.from.at(reference.line),
                path.join("::")
            ));
        }
    }
    violations.dedup();
    violations
}

fn prints(path: &[String], kind: Kind) -> bool {
    match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [.., "print" | "println" | "eprint" | "eprintln" | "dbg"] => kind == Kind::MacroCall,
        ["std" | "tokio", "io", "stdout" | "stderr"] => true,
        // Its adapters only take the colours out of a string.
        ["anstream", item, ..] => item != "adapter",
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lint::test_support::references;

    fn violations(module: &str, code: &str) -> Vec<String> {
        check(&references(&[
            ("lib.rs", &format!("mod {module};")),
            (&format!("{module}.rs"), code),
        ]))
    }

    #[test]
    fn only_cli_may_print() {
        for code in [
            "fn f() { println!(); }",
            "fn f() { std::eprint!(\"\"); }",
            "fn f() { select! { _ = x => dbg!(1) } }",
            "fn f() { writeln!(std::io::stderr()); }",
            "use std::io::{self, Write}; fn f() { io::stdout().flush(); }",
            "use std::io::stdout as out;",
            "use std::io::*; fn f() { stderr(); }",
            "fn f() { anstream::stderr(); }",
        ] {
            let found = violations("store", code);
            assert!(
                found.len() == 1 && found[0].starts_with("ams-agent/src/store.rs:1: "),
                "{code}: {found:?}"
            );
            assert_eq!(violations("cli", code), [""; 0], "{code}");
        }
    }

    #[test]
    fn logging_a_childs_streams_and_tests_are_not_printing() {
        let code = "fn f() { log::warn!(\"println!()\"); command.stdout(pipe); print(1); }
            #[cfg(test)] mod tests { fn f() { println!(); } }";
        assert_eq!(violations("store", code), [""; 0]);
    }
}
