//! One search for a client's registries: what it may read, and what it has found.

use std::path::PathBuf;

use serde_json::Value;
use url::Url;

use crate::policy::{Checkout, Followed};
use crate::store::layout::StateDir;
use crate::types::settings::HomeFile;
use crate::util::credentials::has_token_in_path;
use crate::util::small_files;
use crate::util::text::{decode, is_garbled};

pub struct Search<'a> {
    pub checkout: &'a Checkout,
    pub state: &'a StateDir,
    /// Ask no registry for its download host.
    pub offline: bool,
    /// A tenant gets the operator's mirrors, but no token.
    pub is_for_tenant: bool,
    pub proxy: Option<&'a str>,
    pub found: Followed,
}

impl Search<'_> {
    pub fn notice(&mut self, text: String) {
        if !self.found.notices.contains(&text) {
            self.found.notices.push(text);
        }
    }

    /// Empty if there is no regular file, or if the repository could have written it.
    pub fn read(&mut self, path: Option<PathBuf>) -> String {
        let Some(path) = path.filter(|path| !self.checkout.controls(path)) else {
            return String::new();
        };
        let name = path.display();
        let bytes = small_files::read(&path).unwrap_or_else(|error| {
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

    /// Allows an index, and returns its URL without a login, if the attempt may have it.
    pub fn index(&mut self, text: &str) -> Option<String> {
        let mut url = public_url(text)?;
        let may_copy = self.may_copy_path(&url, url.path());
        if !may_copy {
            // A `:read` rule repeats the path, and events show their rules.
            url.set_path("/");
        }
        if !self.found.indexes.contains(&url) {
            self.found.indexes.push(url.clone());
        }
        may_copy.then(|| url.into())
    }

    /// Whether the attempt may know this `path` of a registry. Warns if it seems to hold a token.
    pub fn may_copy_path(&mut self, registry: &Url, path: &str) -> bool {
        let host = registry.host_str().unwrap_or_default();
        if !has_token_in_path(&format!("https://{host}/{path}")) {
            return true;
        }
        let effect = match self.is_for_tenant {
            true => "so a tenant's client is not given its URL",
            false => "which the preset lets the attempt read",
        };
        self.notice(format!(
            "your registry at {host} seems to have a token in its path, {effect}"
        ));
        !self.is_for_tenant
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
