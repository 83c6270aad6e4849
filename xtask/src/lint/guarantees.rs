//! Every promise in docs/guarantees.md names tests that exist.

use anyhow::Result;

use super::tree::Tree;

const PAGE: &str = "docs/guarantees.md";
/// With fewer, a promise was dropped, or the tables have a shape that this check cannot read.
const FEWEST_PROMISES: usize = 20;

pub fn check(tree: &Tree) -> Result<Vec<String>> {
    let files = tree.list("tests", "rs")?;
    let tests: String = (files.iter().map(|file| tree.read(file))).collect::<Result<_>>()?;
    let mut violations = Vec::new();
    let mut promises = 0;
    for (line, row) in (1..).zip(tree.read(PAGE)?.lines()) {
        let mut cells = row.split('|').skip(1).map(str::trim);
        if cells
            .next()
            .is_none_or(|number| number.parse::<u8>().is_err())
        {
            continue;
        }
        promises += 1;
        for name in cells.nth(1).unwrap_or("").split(',') {
            let name = name.trim().trim_matches('`');
            // An `#[ignore]` between the two lines fails this too, as it should.
            if !tests.contains(&format!("#[test]\nfn {name}()")) {
                violations.push(format!("{PAGE}:{line}: no test is named `{name}`"));
            }
        }
    }
    if promises < FEWEST_PROMISES {
        violations.push(format!(
            "{PAGE}: {promises} numbered promises, where at least {FEWEST_PROMISES} are expected"
        ));
    }
    Ok(violations)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lint::test_support::tree;

    fn violations(page: &str) -> Vec<String> {
        let tests = "#[test]\nfn holds() {}\n\nfn helper() {}";
        let (_directory, tree) = tree(&[(PAGE, page), ("tests/egress/main.rs", tests)]);
        check(&tree).unwrap()
    }

    #[test]
    fn a_promise_needs_tests_that_exist() {
        let kept = "| 1 | It holds. | `holds` |\n".repeat(FEWEST_PROMISES);
        assert_eq!(violations(&kept), [""; 0]);
        assert_eq!(
            violations(&format!(
                "| 1 | Half. | `holds`, `helper` |\n| 2 | None. | |\n{kept}"
            )),
            [
                "docs/guarantees.md:1: no test is named `helper`",
                "docs/guarantees.md:2: no test is named ``",
            ]
        );
    }

    #[test]
    fn a_page_without_its_tables_fails() {
        assert_eq!(
            violations("1. It holds: `holds`"),
            ["docs/guarantees.md: 0 numbered promises, where at least 20 are expected"]
        );
    }
}
