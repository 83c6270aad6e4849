//! Single values of a policy, each checked as it is read.

use std::convert::Infallible;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use serde::Deserialize;
use serde_json::json;

use super::amounts::{Bytes, Cpus, Span};
use crate::policy::caller::in_home;
use crate::policy::entry::{Entry, List};
use crate::policy::presets::PresetName;
use crate::policy::remote::Remote;

/// Makes each type readable through its `FromStr`, and gives it a JSON Schema.
macro_rules! from_text {
    ($($name:ty => $schema:expr,)*) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $schema.try_into().unwrap_or_default()
            }
        }
    )*};
}

from_text! {
    Version => json!({"const": 1}),
    Text => json!({"type": ["string", "number", "boolean"]}),
    VariableName => json!({"type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$"}),
    Identifier => json!({"type": ["string", "integer"], "pattern": "^[A-Za-z0-9_][A-Za-z0-9_.-]*$"}),
    PathText => json!({"type": "string"}),
    RepoPath => json!({"type": "string"}),
    Span => json!({"type": "string", "examples": ["90s", "30m", "2h"]}),
    Bytes => json!({"type": ["string", "integer"], "examples": ["512M", "4G"]}),
    Cpus => json!({"type": "number", "minimum": Cpus::LEAST}),
    HttpUrl => json!({"type": "string"}),
    GitRemote => json!({"enum": [true, false, "read"]}),
    SecretHost => json!({"type": "string"}),
    RepoKey => json!({"type": "string"}),
    PresetWord => json!({"type": "string", "examples": PresetName::spellings()}),
}

/// Only the policy's place tells which presets there are.
pub struct PresetWord(pub String);

impl FromStr for PresetWord {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.to_owned()))
    }
}

pub struct Version;

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "1" | "1.0" => Ok(Self),
            other => Err(format!(
                "this ams reads version 1, not {other:?}: write `version: 1`, or upgrade ams"
            )),
        }
    }
}

/// Fit to be a variable's value or a command's argument.
#[derive(Default)]
pub struct Text(pub String);

impl Text {
    pub fn trimmed(&self) -> String {
        self.0.trim().to_owned()
    }
}

impl FromStr for Text {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains('\0') {
            return Err("this text holds a NUL character: remove it");
        }
        Ok(Self(text.to_owned()))
    }
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct VariableName(pub String);

impl FromStr for VariableName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim();
        let plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        if plain && name.starts_with(|c: char| !c.is_ascii_digit()) {
            return Ok(Self(name.to_owned()));
        }
        // It may be a secret that was pasted in, so it is not repeated.
        Err(
            "this is not a variable's name: write the name alone, without $ or a value, as in API_TOKEN",
        )
    }
}

/// Safe in a path and in a URL.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Identifier(pub String);

impl FromStr for Identifier {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim();
        let plain = name
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b));
        if plain && (1..=64).contains(&name.len()) && !name.starts_with(['.', '-']) {
            return Ok(Self(name.to_owned()));
        }
        Err(format!(
            "{text:?} is not a name: use up to 64 letters, digits, '_', '.' and '-'"
        ))
    }
}

/// The directory at which the policy's relative paths start.
pub struct BaseDir(pub PathBuf);

impl BaseDir {
    pub fn join(&self, path: &Path) -> PathBuf {
        self.0.join(path).components().collect()
    }
}

pub struct PathText(pub PathBuf);

impl FromStr for PathText {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Text(text) = text.trim().parse()?;
        let (first, rest) = text.split_once('/').unwrap_or((&text, ""));
        if matches!(first, "~" | "$HOME" | "${HOME}") {
            let path = in_home(rest.trim_start_matches('/'));
            return path.map(Self).ok_or(format!(
                "{text:?} needs a home, and HOME is not set: write the full path"
            ));
        }
        if text.is_empty() || text.starts_with(['~', '$']) || text.contains('*') {
            let fix = instead_of_pattern(&text).filter(|_| text.contains('*'));
            let fix = fix.as_deref().unwrap_or(WRITE_IT_OUT);
            return Err(format!("{text:?} is not a path: {fix}"));
        }
        Ok(Self(text.into()))
    }
}

const WRITE_IT_OUT: &str = "only a leading ~/ is expanded, so write it out";

/// What to write for a pattern, a variable, or a permission of Claude Code's such as `Read(~/x)`.
pub fn instead_of_pattern(text: &str) -> Option<String> {
    let inside = |tool| text.strip_prefix(tool)?.strip_suffix(')');
    let permitted = ["Read(", "Edit(", "Write("].into_iter().find_map(inside);
    // Claude Code starts an absolute path with two slashes.
    let path = permitted.map_or(text, |path| {
        path.strip_prefix('/')
            .filter(|p| p.starts_with('/'))
            .unwrap_or(path)
    });
    let path = path.replacen("${HOME}", "~", 1).replacen("$HOME", "~", 1);
    let Some((before, after)) = path
        .find(['*', '?', '[', '{', '$'])
        .map(|at| path.split_at(at))
    else {
        return permitted.map(|_| format!("write {path}"));
    };
    Some(match before.rsplit_once('/') {
        _ if after.starts_with('$') => WRITE_IT_OUT.to_owned(),
        // Never the whole home, nor the root.
        None | Some(("" | "~" | ".", _)) => {
            "patterns are not expanded, so name each file or directory".to_owned()
        }
        Some((directory, _)) => {
            format!(
                "patterns are not expanded, so write {directory} for all beneath it, or name each file"
            )
        }
    })
}

/// A path that stays inside the repository.
pub struct RepoPath(pub PathBuf);

impl FromStr for RepoPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = Path::new(text.trim()).components();
        let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
        let plain = |part| matches!(part, Component::Normal(name) if name != ".git" && name != "~");
        if path.components().all(plain) && !path.as_os_str().is_empty() {
            return Ok(Self(path));
        }
        Err(format!(
            "{text:?} is not a path in the work tree: write it from the repository's root, as in .env.test"
        ))
    }
}

/// Without a trailing slash.
pub struct HttpUrl(pub String);

impl FromStr for HttpUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match url::Url::parse(text.trim()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => {
                Ok(Self(url.as_str().trim_end_matches('/').to_owned()))
            }
            // It may hold a password, so it is not repeated.
            _ => Err(
                "this is not a URL: start it with http:// or https://, as in http://proxy.example.com:3128",
            ),
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum GitRemote {
    Closed,
    Read,
    Open,
}

impl FromStr for GitRemote {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().replace('_', "-").as_str() {
            "true" | "yes" | "on" => Ok(Self::Open),
            "false" | "no" | "off" => Ok(Self::Closed),
            "read" | "read-only" => Ok(Self::Read),
            _ => Err(format!(
                "{text:?} is not known here: write true, false or read"
            )),
        }
    }
}

pub struct SecretHost(pub Entry);

impl FromStr for SecretHost {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(Entry::read(text, List::SecretHosts)))
    }
}

#[derive(Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum RepoKey {
    /// As [`Remote::identity`] gives it.
    Remote(String),
    Path(PathBuf),
}

impl FromStr for RepoKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.starts_with(['/', '~', '$']) {
            return text.parse().map(|PathText(path)| Self::Path(path));
        }
        let remote = Remote::parse(text).or_else(|| Remote::parse(&format!("https://{text}")));
        let remote = remote.filter(|remote| remote.has_path() && !text.contains('*'));
        remote.map(|remote| Self::Remote(remote.identity())).ok_or(format!(
            "{text:?} names no repository: write its remote, as in git.example.com/acme/shop, or its absolute path"
        ))
    }
}
