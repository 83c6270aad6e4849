//! Follows the caller's package clients to their registries, by settings from outside the repository.

mod ask;
mod cache;
mod conda;
mod crates;
mod learn;
mod npm;
mod pypi;

use std::fs;
use std::path::PathBuf;

use url::Url;

use super::compose::Followed;
use super::load::Machine;
use super::preset::Registry;
use crate::types::settings::HomeFile;

pub(super) fn follow(registry: Registry, machine: &Machine, proxy: Option<&str>) -> Followed {
    let mut search = Search {
        machine,
        proxy,
        found: Followed::default(),
    };
    let (name, fix) = match registry {
        Registry::Npm => (
            npm::follow(&mut search),
            "install npm, or set `registry` in ~/.npmrc",
        ),
        Registry::Pypi => (
            pypi::follow(&mut search),
            "install pip, or set `index-url` in ~/.config/pip/pip.conf",
        ),
        Registry::Crates => (
            crates::follow(&mut search),
            "check the source replacement in ~/.cargo/config.toml",
        ),
        Registry::Conda => (
            conda::follow(&mut search),
            "install conda or micromamba, and give it a channel",
        ),
    };
    if search.found.indexes.is_empty() {
        search.found.notices.push(format!(
            "preset {name} found no registry on the network, so it allows nothing: {fix}"
        ));
    }
    search.found
}

struct Search<'a> {
    machine: &'a Machine<'a>,
    proxy: Option<&'a str>,
    found: Followed,
}

impl Search<'_> {
    /// Empty if the file is missing, or if the repository could have written it.
    fn read(&self, path: Option<PathBuf>) -> String {
        let path = path.filter(|path| !self.machine.checkout.controls(path));
        let text = path
            .and_then(|path| fs::read_to_string(path).ok())
            .unwrap_or_default();
        text.trim_start_matches('\u{feff}').to_owned()
    }

    /// Allows an index, and returns its URL without credentials.
    fn index(&mut self, text: &str) -> Option<Url> {
        let url = public_url(text)?;
        if !self.found.indexes.contains(&url) {
            self.found.indexes.push(url.clone());
        }
        Some(url)
    }

    /// Makes a certificate bundle readable, and returns its path.
    fn certificate<'t>(&mut self, path: &'t str) -> Option<&'t str> {
        let usable = !self.machine.checkout.controls(path.as_ref());
        self.found.certificates.extend(usable.then(|| path.into()));
        usable.then_some(path)
    }

    fn seed(&mut self, path: &str, contents: String) {
        self.found.home_files.push(HomeFile {
            path: path.into(),
            contents,
        });
    }
}

fn public_url(text: &str) -> Option<Url> {
    let mut url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))?;
    url.set_username("").and(url.set_password(None)).ok()?;
    url.set_query(None);
    Some(url).filter(|url| !url.host_str().unwrap_or("*").contains('*'))
}
