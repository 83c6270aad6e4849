//! Git's settings: reading the caller's, and choosing those that an attempt gets.

use std::env;
use std::path::Path;

use super::Result;
use super::git::{Git, split, text};
use crate::util::credentials::{cleaned, without_logins};

/// These say how git works with a repository's history and files. The rest say how it signs, logs
/// in and sends mail, or belong to programs that keep their tokens there.
const SHARED_SECTIONS: &[&str] = &[
    "add",
    "advice",
    "alias",
    "am",
    "apply",
    "author",
    "blame",
    "branch",
    "checkout",
    "clean",
    "clone",
    "color",
    "column",
    "commit",
    "committer",
    "diff",
    "fetch",
    "format",
    "grep",
    "help",
    "hook",
    "i18n",
    "init",
    "interactive",
    "log",
    "mailmap",
    "merge",
    "notes",
    "pager",
    "pretty",
    "protocol",
    "pull",
    "push",
    "rebase",
    "remote",
    "rerere",
    "revert",
    "safe",
    "sequence",
    "stash",
    "status",
    "submodule",
    "tag",
    "trailer",
    "url",
    "user",
    "versionsort",
    "worktree",
];
/// As `section.key`, whatever subsection stands between them.
const SHARED_KEYS: &[&str] = &[
    "core.abbrev",
    "core.attributesfile",
    "core.autocrlf",
    "core.commentchar",
    "core.commentstring",
    "core.editor",
    "core.eol",
    "core.excludesfile",
    "core.hookspath",
    "core.pager",
    "core.quotepath",
    "core.safecrlf",
    "core.whitespace",
    "http.postbuffer",
    "http.version",
    "lfs.url",
];
pub const SIGNING: [&str; 4] = [
    "commit.gpgsign",
    "tag.gpgsign",
    "tag.forcesignannotated",
    "push.gpgsign",
];
const WITHHELD_KEYS: [&str; 3] = ["user.signingkey", "remote.proxy", "init.templatedir"];

#[derive(Clone)]
pub struct Setting {
    /// With its section and key in lower case.
    pub name: String,
    pub value: String,
    /// Whether the repository's own files say so, which an attempt may have written.
    pub is_local: bool,
}

impl Setting {
    pub fn new(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            value: value.into(),
            is_local: false,
        }
    }

    /// The section, the subsection and the key.
    fn parts(&self) -> (&str, Option<&str>, &str) {
        let (section, rest) = self.name.split_once('.').unwrap_or((&self.name, ""));
        match rest.rsplit_once('.') {
            Some((subsection, key)) => (section, Some(subsection), key),
            None => (section, None, rest),
        }
    }

    pub fn is_include(&self) -> bool {
        self.name.starts_with("include") && self.name.ends_with(".path")
    }

    /// Whether `keys` has its `section.key`.
    pub fn is_among(&self, keys: &[&str]) -> bool {
        let (section, _, key) = self.parts();
        keys.iter()
            .any(|listed| listed.split_once('.') == Some((section, key)))
    }

    /// `None` if more than a URL's login would have to go.
    pub fn without_credentials(&self) -> Option<Self> {
        let name = without_logins(&self.name).into_owned();
        // A repository's name may look like a token, and git takes none from the path.
        let value = match self.name.ends_with("url") {
            true => without_logins(&self.value).split('?').next()?.to_owned(),
            false => cleaned(&name, &self.value)?,
        };
        Some(Self {
            name,
            value,
            ..*self
        })
    }
}

/// `None` where libgit2 would not read what git reads.
pub(super) fn from_library(config: &git2::Config) -> Option<Vec<Setting>> {
    let moved = [
        "GIT_CONFIG_GLOBAL",
        "GIT_CONFIG_SYSTEM",
        "GIT_CONFIG_COUNT",
        "GIT_CONFIG_NOSYSTEM",
    ];
    if moved.iter().any(|name| env::var_os(name).is_some()) {
        return None;
    }
    let mut all = Vec::new();
    let add = |entry: &git2::ConfigEntry| {
        use git2::ConfigLevel::{Local, Worktree};
        let value = entry
            .has_value()
            .then(|| String::from_utf8_lossy(entry.value_bytes()));
        all.push(Setting {
            is_local: matches!(entry.level(), Local | Worktree),
            ..Setting::new(text(entry.name_bytes()), value.unwrap_or("true".into()))
        });
    };
    config.entries(None).ok()?.for_each(add).ok()?;
    let is_beyond = |setting: &Setting| setting.name.starts_with("includeif.hasconfig:");
    (!all.iter().any(is_beyond)).then_some(all)
}

pub(super) fn from_command(directory: &Path) -> Result<Vec<Setting>> {
    let fields = Git::new(directory)
        .words("config --list --show-scope -z")
        .fields()?;
    let setting = |[scope, entry]: &[Vec<u8>; 2]| Setting {
        is_local: matches!(&scope[..], b"local" | b"worktree"),
        ..parse(entry)
    };
    let mut all = Vec::from_iter(fields.as_chunks().0.iter().map(setting));
    all.truncate(all.len().saturating_sub(super::git::OWN_SETTINGS.len()));
    Ok(all)
}

/// Without what it includes.
pub fn in_file(path: &Path) -> Result<Vec<Setting>> {
    let list = Git::new(Path::new("/")).words("config --list -z --no-includes --file");
    Ok(list
        .detached()
        .args([path])
        .fields()?
        .iter()
        .map(|entry| parse(entry))
        .collect())
}

fn parse(entry: &[u8]) -> Setting {
    let (name, value) = split(entry, b'\n').unwrap_or((entry, b"true"));
    Setting::new(text(name), String::from_utf8_lossy(value))
}

/// Those that hold outside any repository.
pub fn global() -> Result<Vec<Setting>> {
    let quick = git2::Config::open_default()
        .ok()
        .as_ref()
        .and_then(from_library);
    quick.map_or_else(|| from_command(Path::new("/")), Ok)
}

/// Those of `all` that are `chosen` and that an attempt may have.
pub fn shared(all: &[Setting], chosen: impl Fn(&Setting) -> bool) -> Vec<Setting> {
    // The attempt gets no filter but LFS, and a filter's diff and merge drivers need its key.
    let filters = all.iter().map(Setting::parts);
    let filters = Vec::from_iter(
        filters.filter_map(|(section, name, _)| name.filter(|_| section == "filter")),
    );
    let is_shared = |setting: &&Setting| {
        let (section, subsection, _) = setting.parts();
        let is_driver = matches!(section, "diff" | "merge")
            && subsection.is_some_and(|name| filters.contains(&name));
        let is_lfs = section == "filter" && subsection == Some("lfs");
        (SHARED_SECTIONS.contains(&section) || setting.is_among(SHARED_KEYS) || is_lfs)
            && !(is_driver || setting.is_among(&SIGNING) || setting.is_among(&WITHHELD_KEYS))
    };
    let shared = all
        .iter()
        .filter(|setting| chosen(setting))
        .filter(is_shared);
    shared.filter_map(Setting::without_credentials).collect()
}

/// As a config file.
pub fn render(settings: &[Setting]) -> String {
    let quoted = |text: &str| {
        let escaped = text
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n");
        format!("\"{escaped}\"")
    };
    let lines = |setting: &Setting| {
        let (section, subsection, key) = setting.parts();
        let subsection = subsection.map_or(String::new(), |name| format!(" {}", quoted(name)));
        format!(
            "[{section}{subsection}]\n\t{key} = {}\n",
            quoted(&setting.value)
        )
    };
    settings.iter().map(lines).collect()
}

/// Applies `url.<base>.insteadOf` to the URLs of remotes, submodules and LFS. The longest match wins.
pub(super) fn rewrite_urls(settings: &mut [Setting]) {
    let rules = settings.iter().filter_map(|Setting { name, value, .. }| {
        let base = name.strip_prefix("url.")?.strip_suffix(".insteadof")?;
        Some((value.clone(), base.to_owned()))
    });
    let rules: Vec<_> = rules.collect();
    for Setting { value: url, .. } in settings
        .iter_mut()
        .filter(|setting| setting.name.ends_with(".url"))
    {
        let matching = rules
            .iter()
            .filter(|(short, _)| url.starts_with(short.as_str()));
        if let Some((short, base)) = matching.rev().max_by_key(|(short, _)| short.len()) {
            url.replace_range(..short.len(), base);
        }
    }
}
