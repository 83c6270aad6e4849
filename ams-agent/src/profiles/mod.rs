//! What each tool keeps in the home: `policies/profiles.toml`, whose keys docs/reference/tools.md explains.

mod formats;
mod pattern;
mod settings;
mod xml;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

pub use self::formats::{Format, Table, merge, read_lines};
pub use self::pattern::{ends_with, expand, matches};
pub use self::settings::Settings;
use crate::util::credentials::holds_credential;
use crate::util::small_files;
use crate::util::text::decode;

type Variables = BTreeMap<String, String>;

/// The placeholders in `trust` for the two files of certificates in PEM.
pub const BUNDLE: &str = "{bundle}";
pub const EXTRA: &str = "{extra}";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub root: Option<String>,
    pub moved_by: Option<String>,
    pub for_tenants: bool,
    pub program: Option<String>,
    pub directories: Vec<String>,
    pub installs: Vec<String>,
    pub copies: Vec<String>,
    pub settings: Vec<Settings>,
    pub caches: Vec<Cache>,
    pub secrets: Vec<String>,
    pub keys: Vec<String>,
    pub marks: Vec<String>,
    pub dependencies: Vec<String>,
    pub pass: Vec<String>,
    pub set: Variables,
    pub set_without_view: Variables,
    pub trust: Variables,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    pub path: String,
    /// In the repository's cache. It outlives a release.
    pub name: String,
    pub exclusive: bool,
    pub is_file: bool,
    pub same_path: bool,
}

pub fn named() -> &'static BTreeMap<String, Profile> {
    static ALL: LazyLock<BTreeMap<String, Profile>> = LazyLock::new(|| {
        toml::from_str(include_str!("../../../policies/profiles.toml"))
            .expect("the unit tests read the profiles")
    });
    &ALL
}

pub fn all() -> impl Iterator<Item = &'static Profile> + Clone {
    named().values()
}

/// The caller's variables that name a file of certificates, where the attempt's would be `file`. None
/// is in lower case, as `npm run` exports the repository's settings.
pub fn trust_variables(file: &str) -> impl Iterator<Item = &'static str> {
    let variables = all().flat_map(|profile| &profile.trust);
    let names = variables.filter_map(move |(name, value)| (value == file).then_some(name.as_str()));
    names.filter(|name| !name.starts_with(char::is_lowercase))
}

/// Whether `path` is, or lies in, a usual place for credentials.
pub fn is_key(path: &Path) -> bool {
    let mut keys = all().flat_map(|profile| &profile.keys);
    keys.any(|key| path.ancestors().any(|path| ends_with(path, key)))
}

/// A file that is too large to search may. One that the caller cannot read, no attempt can.
pub fn may_hold_credential(path: &Path) -> bool {
    match small_files::read(path) {
        Ok(bytes) => {
            bytes.is_some_and(|bytes| holds_credential(&xml::without_comments(&decode(&bytes))))
        }
        Err(error) => error.kind() != std::io::ErrorKind::PermissionDenied,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_profiles_fit_together() {
        let caches = Vec::from_iter(all().flat_map(|profile| &profile.caches));
        assert_eq!(
            BTreeSet::from_iter(caches.iter().map(|cache| &cache.name)).len(),
            caches.len()
        );
        for (name, profile) in named() {
            for settings in &profile.settings {
                assert!(
                    settings.render(None, None, true, str::to_owned).is_ok(),
                    "{name}"
                );
            }
        }
    }
}
