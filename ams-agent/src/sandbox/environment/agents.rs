//! The caller's additions to an agent, and the files that those name.
//!
//! Only the caller's own files are followed, and never to a credential or into a project.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use super::builder::Builder;
use super::home::Item;
use super::layout::caller_home;
use super::places::{Kind, Place, has_manifest_beside, is_among_dotfiles, is_genuine};
use crate::policy::SetUp;
use crate::profiles::{ends_with, is_key};
use crate::sandbox::confine::access::Right;
use crate::util::fs::resolved;
use crate::util::literals::without_literals;
use crate::util::small_files::{self, MAX_BYTES, SmallFile};
use crate::util::text::decode;

const NEVER_COPIED: [&str; 4] = [".git", "__pycache__", ".DS_Store", ".system"];
const SECRETS: [&str; 4] = [".env", ".env.*", ".envrc", "*.env"];
/// What a skill has installed is too much to copy, and is shown read-only.
const INSTALLED: [&str; 3] = ["node_modules", ".venv", "venv"];
const SCRIPTS: [&str; 9] = ["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "rb"];
const EXAMPLES: [&str; 3] = ["example", "sample", "template"];
const PROSE: [&str; 4] = ["md", "mdc", "markdown", "txt"];
/// As deep as agents follow them.
const IMPORT_DEPTH: usize = 5;

fn has_extension(path: &Path, among: &[&str]) -> bool {
    path.extension()
        .is_some_and(|end| among.iter().any(|known| end == *known))
}

/// Without `.` and `..`, as the agent reads it.
fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = normal.pop(),
            part => normal.push(part),
        }
    }
    normal
}

/// The absolute path that a word stands for, if it is one or starts in the home.
fn absolute(word: &str) -> Option<PathBuf> {
    let in_home = ["~/", "$HOME/", "${HOME}/"]
        .iter()
        .find_map(|home| word.strip_prefix(home));
    let path = in_home.map_or_else(|| Some(word.into()), |rest| Some(caller_home()?.join(rest)));
    path.filter(|path| path.is_absolute())
        .map(|path| normal(&path))
}

impl Builder<'_> {
    pub fn add_set_up(&mut self, set_up: &SetUp) {
        let (said, guard) = (self.notices.len(), self.guard);
        for (path, name) in set_up.copies.iter().filter(|(path, _)| path.exists()) {
            match self.is_own(path, set_up) {
                _ if self.is_listed(path) => {}
                true => self.copy_own(path, name, set_up),
                false => self.refuse_link(path),
            }
        }
        for (path, name) in &set_up.installs {
            let root = Place {
                outside: Some(path.clone()),
                name: Some(name.clone()),
            };
            self.add_installs(&root, "*");
            self.hide_secrets(&root, &set_up.secrets);
        }
        self.add_imports(set_up);
        for (word, file) in set_up
            .named
            .iter()
            .filter(|(_, file)| !guard.is_untrusted(file))
        {
            // A command's other paths are what it works on.
            let is_program = |path: &PathBuf| {
                let is_executable = path
                    .metadata()
                    .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o100 != 0);
                let is_marketplace = path.join(".claude-plugin").exists();
                is_executable
                    || is_marketplace
                    || has_extension(path, &SCRIPTS)
                    || has_extension(path, &PROSE)
            };
            if let Some(path) = absolute(word.trim_end_matches([';', '&', ')'])).filter(is_program)
            {
                self.add_named(&path, None, file, set_up);
            }
        }
        if !set_up.is_in_use {
            self.notices.truncate(said);
        }
    }

    /// The project that `path` lies in, unless that holds the agent's set-up or is a skill.
    fn project_around(&self, path: &Path, set_up: &SetUp) -> Option<PathBuf> {
        let real = resolved(path);
        let is_own = |above: &Path| {
            above.join("SKILL.md").exists()
                || set_up.homes.iter().any(|home| resolved(home) == above)
        };
        let is_project =
            |above: &Path| above.join(".git").exists() || has_manifest_beside(&above.join("file"));
        let mut above = real
            .ancestors()
            .take_while(|above| !self.guard.holds_home(above));
        let found = above.clone().filter(|above| is_project(above)).last();
        found
            .filter(|_| !is_among_dotfiles(&real) && !above.any(is_own))
            .map(Path::to_owned)
    }

    fn is_own(&self, path: &Path, set_up: &SetUp) -> bool {
        let real = resolved(path);
        let is_skill = real.join("SKILL.md").exists()
            && !self.guard.is_untrusted(path)
            && !self.guard.holds_home(path);
        (is_skill || is_genuine(path, Kind::Settings, self.guard))
            && !self.guard.is_hidden(&real)
            && !is_secret(&real)
            && self.project_around(path, set_up).is_none()
    }

    fn copy_own(&mut self, top: &Path, name: &Path, set_up: &SetUp) {
        let (mut shown, mut notices, mut cleaned) = (Vec::new(), Vec::new(), Vec::new());
        let mut refused = Vec::new();
        let wanted = |path: &Path| {
            let is_among = |names: &[&str]| names.iter().any(|name| path.ends_with(name));
            let is_large = || {
                path.metadata()
                    .is_ok_and(|found| found.is_file() && found.len() > MAX_BYTES)
            };
            if is_secret(path)
                || self.guard.is_hidden(path)
                || path.is_symlink() && path.exists() && !self.is_own(path, set_up)
            {
                refused.push(path.to_owned());
            } else if is_among(&INSTALLED) || is_large() {
                shown.push(path.to_owned());
            } else {
                return !is_among(&NEVER_COPIED);
            }
            false
        };
        let clean = |path: &Path, bytes: Vec<u8>| {
            let clean = without_literals(&decode(&bytes));
            cleaned.extend(clean.is_some().then(|| SetUp::withheld_from(path)));
            Ok(clean.map_or(bytes, String::into_bytes))
        };
        for (inner, file) in small_files::gather(top, wanted, Path::exists, clean, &mut notices) {
            self.home.put(name.join(inner), Item::File(file));
        }
        self.notices.extend(notices.into_iter().chain(cleaned));
        for path in shown {
            self.access.add(&path, Right::Read);
            let installed = Place {
                outside: Some(path.clone()),
                name: None,
            };
            self.hide_secrets(&installed, &[".env*".into(), "*/.env*".into()]);
            self.shown.extend(
                path.strip_prefix(top)
                    .ok()
                    .map(|inner| (name.join(inner), resolved(&path))),
            );
        }
        for path in refused {
            match path.is_symlink() {
                true => self.refuse_link(&path),
                false => self.notices.push(format!(
                    "the attempt does not get {}, since it may hold a credential",
                    path.display()
                )),
            }
        }
    }

    fn add_imports(&mut self, set_up: &SetUp) {
        let (mut level, mut seen) = (set_up.importing.clone(), HashSet::new());
        for _ in 0..IMPORT_DEPTH {
            // The caller's file may be a link into the repository.
            level.retain(|(file, _)| !self.guard.is_untrusted(file));
            for (file, name) in std::mem::take(&mut level) {
                // Its copy has been read, or named as left out.
                let Ok(Some(bytes)) = small_files::read(&file) else {
                    continue;
                };
                let text = decode(&bytes);
                for word in text
                    .split_whitespace()
                    .filter_map(|word| word.strip_prefix('@'))
                {
                    let word = word.trim_end_matches(['.', ',', ';', ':', ')']);
                    let (path, name) = match absolute(word) {
                        Some(path) => (path, None),
                        // The caller's file may be a link, or in a directory that a variable has moved.
                        None => {
                            let beside = [&file, &resolved(&file)]
                                .map(|file| normal(&file.with_file_name(word)));
                            let Some(path) = beside.into_iter().find(|path| path.exists()) else {
                                continue;
                            };
                            let inside = self.layout.home.join(name.with_file_name(word));
                            (
                                path,
                                normal(&inside)
                                    .strip_prefix(&self.layout.home)
                                    .ok()
                                    .map(Path::to_owned),
                            )
                        }
                    };
                    if path.is_file() && seen.insert(path.clone()) {
                        level.extend(
                            self.add_named(&path, name, &file, set_up)
                                .map(|name| (path, name)),
                        );
                    }
                }
            }
        }
    }

    /// Brings the `path` that the caller's `file` names. Returns the name of its copy.
    fn add_named(
        &mut self,
        path: &Path,
        name: Option<PathBuf>,
        file: &Path,
        set_up: &SetUp,
    ) -> Option<PathBuf> {
        let name = name.or_else(|| Some(path.strip_prefix(caller_home()?).ok()?.to_owned()));
        if let Some(Item::File(SmallFile::Plain { .. })) =
            name.as_ref().and_then(|name| self.home.around(name))
        {
            return name;
        }
        let real = resolved(path);
        if !path.exists()
            || self.guard.is_untrusted(path)
            || self.access.right_to(&real) >= Right::Read
        {
            return None;
        }
        let is_executable = real
            .metadata()
            .is_ok_and(|found| found.permissions().mode() & 0o100 != 0);
        let is_plain = path.is_file()
            && (is_executable || has_extension(&real, &SCRIPTS) || has_extension(&real, &PROSE));
        let is_small = real.metadata().is_ok_and(|found| found.len() <= MAX_BYTES);
        if is_plain && self.is_own(path, set_up) {
            match name.filter(|_| is_small) {
                Some(name) => {
                    self.copy_own(path, &name, set_up);
                    return Some(name);
                }
                None if is_executable || !crate::profiles::may_hold_credential(path) => {
                    self.show(path, Right::Read);
                    return None;
                }
                None => {}
            }
        }
        let whole = self.project_around(path, set_up).unwrap_or(real.clone());
        let why =
            match is_secret(&real) || self.guard.is_hidden(&real) || path.is_file() && !is_plain {
                true => "it may hold a credential".to_owned(),
                false => format!(
                    "`--read {}` shows it",
                    shell_words::quote(&whole.to_string_lossy())
                ),
            };
        let notice = format!(
            "the attempt does not get {}, which {} names: {why}",
            path.display(),
            file.display()
        );
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
        None
    }
}

/// A skill may well be about credentials, so a script or a page is judged by what it holds.
fn is_secret(path: &Path) -> bool {
    let is_text = has_extension(path, &SCRIPTS) || has_extension(path, &PROSE) || path.is_dir();
    let in_key_directory = path
        .ancestors()
        .any(|above| above.is_dir() && is_dot_key(above));
    let own = Path::new(path.file_name().unwrap_or_default());
    in_key_directory
        || !is_text
            && !has_extension(path, &EXAMPLES)
            && (is_key(own) || SECRETS.iter().any(|pattern| ends_with(path, pattern)))
}

/// Such as `.ssh` or `.config/gh`.
fn is_dot_key(directory: &Path) -> bool {
    let keys = crate::profiles::all().flat_map(|profile| &profile.keys);
    keys.filter(|key| key.starts_with('.'))
        .any(|key| ends_with(directory, key))
}
