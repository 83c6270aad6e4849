//! Every link within the README and the manual leads to a file, and to a heading in it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::tree::Tree;

pub fn check(tree: &Tree) -> Result<Vec<String>> {
    let mut pages = tree.list("docs", "md")?;
    let top = ["README.md", "CONTRIBUTING.md", "SECURITY.md"].map(PathBuf::from);
    pages.extend(top.into_iter().filter(|page| tree.has(page)));
    let mut violations = Vec::new();
    for page in &pages {
        let text = tree.read(page)?;
        for (event, range) in markdown(&text).into_offset_iter() {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
                && !dest_url.contains("://")
                && !leads_somewhere(tree, page, &dest_url)?
            {
                let line = text[..range.start].split('\n').count();
                let page = page.display();
                violations.push(format!("{page}:{line}: {dest_url} leads nowhere"));
            }
        }
    }
    Ok(violations)
}

fn markdown(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES)
}

fn leads_somewhere(tree: &Tree, page: &Path, link: &str) -> Result<bool> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let file = match file {
        "" => page.to_owned(),
        _ => page.with_file_name(file),
    };
    Ok(tree.has(&file)
        && (anchor.is_empty() || anchors(&tree.read(&file)?).iter().any(|it| it == anchor)))
}

/// The anchors that GitHub makes of a page's headings.
fn anchors(text: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    let mut words = String::new();
    for event in markdown(text) {
        match event {
            Event::Start(Tag::Heading { .. }) => words.clear(),
            Event::Text(part) | Event::Code(part) => words.push_str(&part),
            Event::End(TagEnd::Heading(_)) => {
                words.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                anchors.push(words.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lint::test_support::tree;

    #[test]
    fn a_link_needs_its_file_and_its_heading() {
        let readme = "[a](docs/run.md#exit-codes-of-ams-run) [b](https://example.com/none)
![c](docs/gone.png)
[d](docs/run.md#a-comment)";
        let page = "## Exit codes, of `ams run`
[e](../README.md) [f](#exit-codes-of-ams-run) [g](#gone)
```sh
# A comment
```";
        let (_directory, tree) = tree(&[("README.md", readme), ("docs/run.md", page)]);
        assert_eq!(
            check(&tree).unwrap(),
            [
                "docs/run.md:2: #gone leads nowhere",
                "README.md:2: docs/gone.png leads nowhere",
                "README.md:3: docs/run.md#a-comment leads nowhere",
            ]
        );
    }
}
