//! An agent's own files, where the caller has them, each read once.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;

use serde_json::Value;
use serde_with::DeserializeFromStr;

use crate::policy::Context;
use crate::policy::caller::{absolute_path_in, in_home};
use crate::profiles::{Format, Table, merge};
use crate::util::fs::if_present;
use crate::util::links::resolve;
use crate::util::small_files;
use crate::util::text::decode;

/// A path in the home, as a preset names it.
#[derive(Clone, Debug, Default, derive_more::Deref, DeserializeFromStr)]
pub struct InHome(String);

impl FromStr for InHome {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.strip_prefix("~/").unwrap_or(text);
        let is_plain = |part| matches!(part, Component::Normal(_));
        match !name.is_empty() && Path::new(name).components().all(is_plain) {
            true => Ok(Self(name.to_owned())),
            false => Err("write a path in the home, such as .config/tool, without `..`"),
        }
    }
}

pub struct AgentFiles<'a> {
    /// Paths in the home, each with where a variable moves it: `$NAME` or `$NAME/rest`.
    moved: &'a BTreeMap<String, String>,
    json_has_comments: bool,
    /// False for a tenant, which gets none of the caller's files.
    pub is_caller: bool,
    pub context: &'a Context,
    /// A settings file, and the profile that the command lays over it.
    pub profile: Option<(PathBuf, PathBuf)>,
    tables: RefCell<HashMap<PathBuf, Result<Rc<Table>, String>>>,
}

impl<'a> AgentFiles<'a> {
    pub fn new(
        moved: &'a BTreeMap<String, String>,
        json_has_comments: bool,
        is_caller: bool,
        context: &'a Context,
    ) -> Self {
        Self {
            moved,
            json_has_comments,
            is_caller,
            context,
            profile: None,
            tables: RefCell::default(),
        }
    }

    /// Where the caller has `name`, which is absolute or starts in the home.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        if name.starts_with('/') {
            return Some(name.into());
        }
        let moved = |(usual, to): (&String, &String)| {
            let rest = Path::new(name).strip_prefix(usual).ok()?;
            let mut parts = to.strip_prefix('$')?.split('/');
            let mut path = absolute_path_in(parts.next()?)?;
            path.extend(parts);
            path.extend(rest);
            Some(path)
        };
        let found = self.moved.iter().find_map(moved).or_else(|| in_home(name));
        found.filter(|_| self.is_caller)
    }

    /// One that is kept in the repository is read only as a plain file there.
    pub fn text(&self, path: &Path) -> Result<Option<String>, String> {
        let links = resolve(path).into_iter().flat_map(|found| found.links);
        let mut holders = links.filter_map(|(at, _)| Some(at.parent()?.to_owned()));
        match holders.any(|holder| self.context.controls(&holder)) {
            true => Err(format!(
                "{} leads through a link in the repository",
                path.display()
            )),
            false => text(path),
        }
    }

    pub fn table(&self, path: &Path) -> Result<Rc<Table>, String> {
        let mut tables = self.tables.borrow_mut();
        let parse = |path| {
            table(
                path,
                &self.text(path)?.unwrap_or_default(),
                self.json_has_comments,
            )
        };
        let read = || {
            let mut own = parse(path)?;
            if let Some(profile) = self.profile_of(path) {
                merge(&mut own, parse(profile)?);
            }
            Ok(Rc::new(own))
        };
        tables.entry(path.to_owned()).or_insert_with(read).clone()
    }

    pub fn profile_of(&self, path: &Path) -> Option<&Path> {
        self.profile
            .as_ref()
            .filter(|(usual, _)| usual == path)
            .map(|(_, profile)| &**profile)
    }

    /// For a file that the repository may have made, and so may be huge, or a pipe.
    pub fn untrusted_table(&self, path: &Path) -> Result<Table, String> {
        let bytes = small_files::read(path).map_err(|error| unreadable(path, &error))?;
        // In a .env, `$NAME` would be filled in from the caller's secrets.
        let text = decode(&bytes.unwrap_or_default()).replace('$', "%24");
        table(path, &text, self.json_has_comments)
    }
}

fn unreadable(path: &Path, error: &std::io::Error) -> String {
    format!("{} cannot be read: {error}", path.display())
}

/// The error names the file. `None` if it is missing, as `~/.env` is where it is a virtualenv.
pub fn text(path: &Path) -> Result<Option<String>, String> {
    if path
        .metadata()
        .is_ok_and(|found| found.file_type().is_fifo())
    {
        return Err(format!(
            "{} is a pipe, which ams does not wait for",
            path.display()
        ));
    }
    let bytes = if_present(std::fs::read(path)).or_else(|error| match path.is_dir() {
        true => Ok(None),
        false => Err(unreadable(path, &error)),
    });
    Ok(bytes?.map(|bytes| decode(&bytes).into_owned()))
}

/// Its name tells its format. The error has none of a parser's words, which could quote a key.
pub fn table(path: &Path, text: &str, json_has_comments: bool) -> Result<Table, String> {
    let line_at = |offset: usize| {
        text.get(..offset)
            .map_or(1, |before| before.split('\n').count())
    };
    let parsed = match path.to_string_lossy().rsplit('.').next() {
        _ if text.trim().is_empty() => Ok(Table::new()),
        Some("toml") => {
            toml::from_str(text).map_err(|error| error.span().map(|span| line_at(span.start)))
        }
        Some("yml" | "yaml") => Format::Yaml.read(text).map_err(|_| None),
        // The agents pass over a line that they cannot parse, too. Each is also read alone, since a
        // stray quote would hide all that follow it.
        Some("env") => Ok(text
            .split(['\r', '\n'])
            .chain([&*text.replace('\r', "\n")])
            .flat_map(|part| dotenvy::from_read_iter(part.as_bytes()))
            .filter_map(Result::ok)
            .map(|(name, value)| (name, value.into()))
            .collect()),
        _ if json_has_comments => jsonc_parser::parse_to_serde_value(text, &Default::default())
            .map_err(|error| Some(error.line_display())),
        _ => serde_json::from_str(text).map_err(|error| Some(error.line())),
    };
    let mut table: Table = parsed.map_err(|line| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line} cannot be parsed", path.display())
    })?;
    // codex's: the chosen profile's keys win.
    let profile = table.get("profile").and_then(Value::as_str);
    let chosen = profile.and_then(|name| table.get("profiles")?.get(name)?.as_object());
    table.extend(chosen.cloned().unwrap_or_default());
    Ok(table)
}
