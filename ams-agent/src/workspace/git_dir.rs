//! The attempt's own git directory, written by hand. It borrows the real objects and has copies of
//! the refs, the hooks and the repository's settings, less credentials and signing.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use super::files::{create_parent, read_plain};
use super::repository::Refs;
use super::settings::{self, SIGNING, Setting};
use super::{At, Repository, Result, WorkspaceError};
use crate::util::fs::resolved;
use crate::util::small_files;

/// These hold for the workspace wherever the caller has set them.
const SHAPING: &[&str] = &[
    "core.autocrlf",
    "core.eol",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "extensions.objectformat",
    "extensions.partialclone",
    "lfs.url",
    "user.email",
    "user.name",
];

/// Those of a client.
const HOOKS: [&str; 15] = [
    "applypatch-msg",
    "commit-msg",
    "post-applypatch",
    "post-checkout",
    "post-commit",
    "post-merge",
    "post-rewrite",
    "pre-applypatch",
    "pre-auto-gc",
    "pre-commit",
    "pre-merge-commit",
    "pre-push",
    "pre-rebase",
    "prepare-commit-msg",
    "reference-transaction",
];

/// For commits where git knows no author.
pub const DEFAULT_AUTHOR: [(&str, &str); 2] =
    [("user.name", "ams"), ("user.email", "ams@localhost")];

/// Files in a git directory, and the unfinished operation that each stands for.
pub const OPERATIONS: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

/// Makes `git_dir`, with `branch` checked out at `base`, and returns the refs that it was given. It
/// finds the repository's objects at `objects`.
pub fn create(
    git_dir: &Path,
    repository: &Repository,
    objects: &Path,
    index: &Path,
    branch: &str,
    base: &str,
) -> Result<Refs> {
    for directory in ["", "refs", "objects", "info"] {
        fs::create_dir(git_dir.join(directory)).at(git_dir)?;
    }
    write_alternates(git_dir, objects)?;
    copy_hooks(git_dir, repository)?;
    let mut refs = repository.refs()?.clone();
    for (name, target) in repository.remote_heads()? {
        let path = git_dir.join(&name);
        create_parent(&path)?;
        fs::write(&path, format!("ref: {target}\n")).at(&path)?;
        refs.remove(&name);
    }
    // Other attempts' work is none of this one's business, unless it is the base.
    refs.retain(|name, _| !name.starts_with("refs/heads/ams/"));
    refs.insert(format!("refs/heads/{branch}"), base.to_owned());
    let packed: String = refs
        .iter()
        .map(|(name, id)| format!("{id} {name}\n"))
        .collect();
    let head = format!("ref: refs/heads/{branch}\n");
    let config = config(repository);
    for (name, text) in [("packed-refs", packed), ("HEAD", head), ("config", config)] {
        fs::write(git_dir.join(name), text).at(git_dir)?;
    }
    fs::copy(index, git_dir.join("index")).at(git_dir)?;
    for (from, name) in shared_files(repository) {
        if let Some(bytes) = read_plain(from, name)? {
            fs::write(git_dir.join(name), bytes).at(git_dir)?;
        }
    }
    Ok(refs)
}

/// Has git ignore these paths, before any command has run.
pub fn exclude(git_dir: &Path, paths: &[PathBuf]) -> Result<()> {
    let mut text = read_plain(git_dir, "info/exclude")?.unwrap_or_default();
    for path in paths {
        text.extend(b"\n/");
        for byte in path.as_os_str().as_bytes() {
            match byte {
                b'\n' => text.push(b'?'),
                b'*' | b'?' | b'[' | b'\\' | b' ' => text.extend([b'\\', *byte]),
                _ => text.push(*byte),
            }
        }
    }
    text.push(b'\n');
    fs::write(git_dir.join("info/exclude"), text).at(git_dir)
}

/// Makes a git directory that has nothing but the use of the repository's objects.
pub fn create_empty(git_dir: &Path, repository: &Repository) -> Result<()> {
    for directory in ["refs", "objects/pack"] {
        fs::create_dir_all(git_dir.join(directory)).at(git_dir)?;
    }
    let format = repository
        .setting("extensions.objectformat")
        .unwrap_or("sha1");
    let config = settings::render(&[
        Setting::new("core.repositoryformatversion", "1"),
        Setting::new("extensions.objectformat", format),
    ]);
    for (name, text) in [("HEAD", "ref: refs/heads/none\n"), ("config", &config)] {
        fs::write(git_dir.join(name), text).at(git_dir)?;
    }
    borrow_objects(git_dir, repository)
}

fn shared_files(repository: &Repository) -> [(&Path, &'static str); 4] {
    let (own, common) = (repository.git_dir(), repository.common_dir());
    [
        (common, "shallow"),
        (common, "info/exclude"),
        (common, "info/attributes"),
        (own, "info/sparse-checkout"),
    ]
}

/// Git itself opens these files, and would wait for a pipe's writer.
pub fn refuse_pipes(repository: &Repository) -> Result<()> {
    for path in shared_files(repository).map(|(from, name)| from.join(name)) {
        if fs::metadata(&path).is_ok_and(|found| found.file_type().is_fifo()) {
            return Err(WorkspaceError::Pipe(path));
        }
    }
    Ok(())
}

pub fn borrow_objects(git_dir: &Path, repository: &Repository) -> Result<()> {
    write_alternates(git_dir, &repository.objects())
}

fn write_alternates(git_dir: &Path, objects: &Path) -> Result<()> {
    let info = git_dir.join("objects/info");
    let line = [objects.as_os_str().as_bytes(), b"\n"].concat();
    let written = fs::create_dir_all(&info).and_then(|()| fs::write(info.join("alternates"), line));
    written.at(&info)
}

fn config(repository: &Repository) -> String {
    let extended = ["extensions.objectformat", "extensions.partialclone"];
    let extended = extended.iter().any(|key| repository.setting(key).is_some());
    let version = if extended { "1" } else { "0" };
    let mut own = vec![("core.repositoryformatversion", version)];
    // The attempt has no signing key, and upkeep would only outlive its command.
    let off = ["core.bare", "core.fsmonitor", "maintenance.auto"];
    own.extend(off.into_iter().chain(SIGNING).map(|key| (key, "false")));
    own.extend(
        DEFAULT_AUTHOR
            .into_iter()
            .filter(|(key, _)| repository.setting(key).is_none()),
    );
    if super::lfs::is_used(repository) {
        own.push(("filter.lfs.process", "git-lfs filter-process"));
        own.push(("filter.lfs.required", "true"));
    }
    let all = &repository.config;
    let mut chosen = settings::shared(all, |setting| {
        setting.is_local && !setting.is_among(SHAPING)
    });
    let shaping = all.iter().filter(|setting| setting.is_among(SHAPING));
    chosen.extend(shaping.filter_map(Setting::without_credentials));
    chosen.extend(
        own.into_iter()
            .map(|(name, value)| Setting::new(name, value)),
    );
    settings::render(&chosen)
}

/// They run inside, confined. One that leads to a script of the repository's stays a link.
fn copy_hooks(git_dir: &Path, repository: &Repository) -> Result<()> {
    let (from, to) = (repository.common_dir().join("hooks"), git_dir.join("hooks"));
    fs::create_dir(&to).at(&to)?;
    // An attempt that worked in place could have made it lead anywhere.
    if from.is_symlink() && !resolved(&from).starts_with(repository.root()) {
        log::warn!(
            "the attempt gets no git hooks, since {} is a link: set core.hooksPath",
            from.display()
        );
        return Ok(());
    }
    if let Ok(target) = fs::read_link(&from) {
        return fs::remove_dir(&to)
            .and_then(|()| symlink(target, &to))
            .at(&to);
    }
    let is_real = |path: &Path| path.extension().is_none_or(|end| end != "sample");
    let is_shared = |path: &Path| {
        let target = resolved(path);
        !target.starts_with(repository.root())
            && target.file_name() == path.file_name()
            && is_hook(path)
    };
    let mut warnings = Vec::new();
    for (name, file) in
        small_files::gather(&from, is_real, is_shared, small_files::whole, &mut warnings)
    {
        let path = to.join(name);
        create_parent(&path)?;
        file.write(&path).at(&path)?;
    }
    warnings.iter().for_each(|warning| log::warn!("{warning}"));
    Ok(())
}

/// Whether git would run this file.
pub fn is_hook(path: &Path) -> bool {
    let is_program = path
        .metadata()
        .is_ok_and(|found| found.is_file() && found.mode() & 0o100 != 0);
    is_program && HOOKS.iter().any(|name| path.ends_with(name))
}
