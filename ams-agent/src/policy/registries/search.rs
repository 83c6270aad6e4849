//! One search for a client's registries: what it may read, and what it has found.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use url::Url;

use crate::policy::{Checkout, Followed};
use crate::store::layout::StateDir;
use crate::types::settings::HomeFile;
use crate::util::credentials::has_token_in_path;
use crate::util::fs::if_present;
use crate::util::text::{decode, is_garbled};

pub struct Search<'a> {
    pub checkout: &'a Checkout,
    pub state: &'a StateDir,
    /// Ask no registry for its download host.
    pub offline: bool,
    pub proxy: Option<&'a str>,
    pub found: Followed,
}

impl Search<'_> {
    pub fn notice(&mut self, text: String) {
        self.found.notices.push(text);
    }

    /// Empty if the file is missing, or if the repository could have written it.
    pub fn read(&mut self, path: Option<PathBuf>) -> String {
        let Some(path) = path.filter(|path| !self.checkout.controls(path)) else {
            return String::new();
        };
        let name = path.display();
        let bytes = if_present(fs::read(&path)).unwrap_or_else(|error| {
            self.notice(format!(
                "{name} cannot be read, so it is not followed: {error}"
            ));
            None
        });
        let text = decode(&bytes.unwrap_or_default()).into_owned();
        let garbled = |line: &str| line.split(['#', ';']).next().is_some_and(is_garbled);
        let Some(index) = text.lines().position(garbled) else {
            return text;
        };
        self.notice(format!(
            "{name}:{}: this line is not UTF-8 text, so the file is not followed: save it as UTF-8",
            index + 1
        ));
        String::new()
    }

    /// Allows an index, and returns its URL without credentials.
    pub fn index(&mut self, text: &str) -> Option<String> {
        let url = public_url(text)?;
        if !self.found.indexes.contains(&url) {
            self.found.indexes.push(url.clone());
            if has_token_in_path(url.as_str()) {
                let host = url.host_str().unwrap_or_default();
                self.notice(format!("your registry at {host} seems to have a token in its path, which the preset lets the attempt read"));
            }
        }
        Some(url.into())
    }

    /// Makes a certificate bundle readable, and returns its path.
    pub fn certificate<'t>(&mut self, path: &'t str) -> Option<&'t str> {
        let usable = !self.checkout.controls(path.as_ref());
        self.found.certificates.extend(usable.then(|| path.into()));
        usable.then_some(path)
    }

    pub fn home_file(&mut self, path: &str, contents: String) {
        self.found.home_files.push(HomeFile {
            path: path.into(),
            contents,
        });
    }

    pub fn toml_home_file(&mut self, path: &str, table: &Value) {
        match toml::to_string(table) {
            Ok(text) => self.home_file(path, text),
            Err(error) => self.notice(format!("the attempt gets no {path}: {error}")),
        }
    }
}

pub fn public_url(text: &str) -> Option<Url> {
    let mut url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))?;
    url.set_username("").and(url.set_password(None)).ok()?;
    url.set_query(None);
    Some(url).filter(|url| !url.host_str().unwrap_or("*").contains('*'))
}
