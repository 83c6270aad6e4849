//! The package mirrors of this machine's distribution, from the files of apt, dnf and apk.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::rules::Rule;
use crate::util::fs::entries;
use crate::util::text::decode;

/// `root` is `/` outside tests. A file that cannot be read names no mirror.
pub fn mirrors(root: &Path) -> BTreeSet<Rule> {
    let mut urls = Vec::new();
    let read = |path: &Path| decode(&fs::read(path).unwrap_or_default()).into_owned();
    let files = |directory| entries(&root.join(directory)).unwrap_or_default();
    let mut paths = [files("etc/apt/sources.list.d"), files("etc/yum.repos.d")].concat();
    paths.push(root.join("etc/apt/sources.list"));
    for path in paths {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("list") => urls.extend(one_line_sources(&read(&path))),
            Some("sources") => urls.extend(deb822_sources(&read(&path))),
            Some("repo") => urls.extend(dnf_repos(&read(&path))),
            _ => {}
        }
    }
    urls.extend(listed(&read(&root.join("etc/apk/repositories"))));
    let lists = urls
        .iter()
        .filter_map(|url| url.strip_prefix("mirror+file:"));
    let lists: BTreeSet<_> = lists
        .map(|list| root.join(list.trim_start_matches('/')))
        .collect();
    urls.extend(lists.iter().flat_map(|list| listed(&read(list))));
    urls.retain(|url| {
        let (scheme, _) = url.split_once("://").unwrap_or_default();
        matches!(scheme.trim_start_matches("mirror+"), "http" | "https") && !url.contains('*')
    });
    urls.iter().filter_map(|url| url.parse().ok()).collect()
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter(|line| !line.trim_start().starts_with('#'))
}

fn first_url(line: &str) -> Option<String> {
    let mut words = line.split('#').next()?.split([' ', '\t', ']']);
    words
        .find(|word| word.contains(":/") && !word.contains('='))
        .map(str::to_owned)
}

fn listed(text: &str) -> Vec<String> {
    lines(text).filter_map(first_url).collect()
}

/// `deb [options] URL suite components`
fn one_line_sources(text: &str) -> Vec<String> {
    lines(text)
        .filter(|line| line.trim_start().starts_with("deb"))
        .filter_map(first_url)
        .collect()
}

fn deb822_sources(text: &str) -> Vec<String> {
    let lines: Vec<_> = lines(text).collect();
    let stanzas = lines.split(|line| line.trim().is_empty());
    stanzas
        .flat_map(|stanza| enabled_urls(stanza, ':', &["uris"]))
        .collect()
}

fn dnf_repos(text: &str) -> Vec<String> {
    let lines: Vec<_> = lines(text).collect();
    let sections = lines.split(|line| line.starts_with('['));
    sections
        .flat_map(|section| enabled_urls(section, '=', &["baseurl", "metalink", "mirrorlist"]))
        .collect()
}

/// The values of `keys` in one block, unless it is switched off. An indented line continues a value.
fn enabled_urls(block: &[&str], separator: char, keys: &[&str]) -> Vec<String> {
    let (mut urls, mut key) = (Vec::new(), String::new());
    for line in block {
        let mut value = *line;
        if !line.starts_with([' ', '\t']) {
            let (name, rest) = line.split_once(separator).unwrap_or_default();
            (key, value) = (name.trim().to_lowercase(), rest);
        }
        if key == "enabled" && matches!(value.trim().to_lowercase().as_str(), "no" | "false" | "0")
        {
            return Vec::new();
        }
        if keys.contains(&key.as_str()) {
            urls.extend(value.split([' ', '\t', ',']).map(str::to_owned));
        }
    }
    urls
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_package_manager_names_its_enabled_mirrors() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            (
                "apt/sources.list",
                "# deb http://off.test/d x\ndeb [arch=amd64 signed-by=/k] http://u:p@a.test/d stable main\ndeb cdrom:[x]/ y\n",
            ),
            (
                "apt/sources.list.d/x.sources",
                "Types: deb\n# http://off.test\nURIs: https://b.test:8443/d\n http://c.test\n\nURIs: http://off.test\nEnabled: no\n\nURIs: mirror+file:/etc/apt/m.txt\n",
            ),
            (
                "apt/sources.list.d/x.list.save",
                "deb http://off.test/d stable\n",
            ),
            ("apt/m.txt", "https://d.test/d\tpriority:1\n"),
            (
                "yum.repos.d/x.repo",
                "[a]\nmetalink=https://e.test/m?repo=$releasever\ngpgkey=https://off.test/k\n[b]\nbaseurl=http://off.test\nenabled=0\n",
            ),
            (
                "apk/repositories",
                "@edge https://f.test/alpine\n/media/cdrom\n",
            ),
        ] {
            let path = root.path().join("etc").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let found: Vec<_> = mirrors(root.path()).iter().map(Rule::to_string).collect();
        assert_eq!(
            found,
            [
                "a.test",
                "b.test:8443",
                "c.test",
                "d.test",
                "e.test",
                "f.test"
            ]
        );
    }
}
