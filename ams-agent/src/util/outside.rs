//! Programs that ams runs unconfined. None of them may be of a repository's or an attempt's making.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Access, access};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use super::fs::memory_file;
use super::links::way_to;

/// `npm run`, direnv and their like export the repository's settings under these.
const TAINTED: [&str; 5] = ["npm_", "yarn_", "pnpm_", "node_options", "python"];
const MAX_OUTPUT: u64 = 1 << 20;
const DEFAULT_PATH: &str = "/usr/bin:/bin";

/// The directories of the caller's `PATH` that can be trusted.
#[derive(Clone, Debug, Default)]
pub struct Outside(Vec<PathBuf>);

impl Outside {
    /// For the caller's own tools. It lacks the project around the current directory, and keeps
    /// other repositories, since nvm, pyenv and their like are installed as clones.
    pub fn of_caller() -> Self {
        let path = env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
        let all = Self(env::split_paths(&path).collect())
            .without(|path| !path.is_absolute() || path.ends_with("node_modules/.bin"));
        match env::current_dir() {
            Ok(here) => all.without_project(&here),
            Err(_) => all,
        }
    }

    /// For the programs that ams itself needs, such as git and sudo. It lacks every repository.
    pub fn of_system() -> Self {
        Self::of_caller().without_repositories()
    }

    /// Less what lies in `directory`, or in a work tree that holds it.
    pub fn without_project(self, directory: &Path) -> Self {
        let tops = directory.ancestors().take_while(|top| !holds_home(top));
        match tops
            .filter(|top| *top == directory || is_work_tree(top))
            .last()
        {
            Some(top) => self.without(|entry| leads_through(entry, top)),
            None => self,
        }
    }

    fn without_repositories(self) -> Self {
        let is_project =
            |top: &Path| (top.ends_with("node_modules") || is_work_tree(top)) && !holds_home(top);
        self.without(|entry| steps(entry).any(|step| step.ancestors().any(is_project)))
    }

    pub fn without(mut self, is_untrusted: impl Fn(&Path) -> bool) -> Self {
        self.0.retain(|directory| !is_untrusted(directory));
        self
    }

    pub fn directories(&self) -> &[PathBuf] {
        &self.0
    }

    /// Never empty, since an empty `PATH` means the current directory.
    pub fn path(&self) -> OsString {
        let joined = env::join_paths(&self.0)
            .ok()
            .filter(|path| !path.is_empty());
        joined.unwrap_or_else(|| DEFAULT_PATH.into())
    }

    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let mut candidates = self.0.iter().map(|directory| directory.join(name));
        candidates.find(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok())
    }

    /// It starts in `/`, so that it finds no project's settings, and has no input.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let untainted = env::vars_os().filter(|(name, _)| {
            let name = name.to_string_lossy().to_lowercase();
            !TAINTED.iter().any(|prefix| name.starts_with(prefix))
        });
        let mut command = Command::new(program);
        command.current_dir("/").stdin(Stdio::null());
        command.env_clear().envs(untainted);
        command.env("PATH", self.path());
        Ok(command)
    }
}

/// Whether the project at `top` could have put something at `path`, or chosen where it leads.
pub fn controls(top: &Path, path: &Path) -> bool {
    !holds_home(top) && leads_through(path, top)
}

fn leads_through(path: &Path, top: &Path) -> bool {
    steps(path).any(|step| step.starts_with(top))
}

fn steps(path: &Path) -> impl Iterator<Item = PathBuf> {
    way_to(path).chain([path.to_owned()])
}

fn is_work_tree(directory: &Path) -> bool {
    directory.join(".git").exists()
}

/// Such a directory is never made writable, and holds the caller's own programs even if it is a
/// repository of dotfiles.
fn holds_home(directory: &Path) -> bool {
    let holds = |home: PathBuf| {
        home.starts_with(directory)
            || home
                .canonicalize()
                .is_ok_and(|real| real.starts_with(directory))
    };
    directory.parent().is_none() || env::home_dir().is_some_and(holds)
}

/// Kills the group that `child` leads, and returns false, unless it ends within `limit` and while it is `wanted`.
pub fn end_within(child: &Child, limit: Duration, wanted: Option<&PipeReader>) -> io::Result<bool> {
    let pid = Pid::from_child(child);
    let (ending, time) = (
        pidfd_open(pid, PidfdFlags::empty())?,
        limit.try_into().map_err(io::Error::other)?,
    );
    let mut awaited = vec![PollFd::new(&ending, PollFlags::IN)];
    awaited.extend(wanted.map(|wanted| PollFd::new(wanted, PollFlags::IN)));
    rustix::io::retry_on_intr(|| poll(&mut awaited, Some(&time)))?;
    let has_ended = !awaited[0].revents().is_empty();
    if !has_ended {
        kill_process_group(pid, Signal::KILL)?;
    }
    Ok(has_ended)
}

/// What `command` prints, if it succeeds within `limit`, and before the writer of `wanted` closes.
pub fn output_of(
    command: &mut Command,
    limit: Duration,
    wanted: Option<&PipeReader>,
) -> Result<Vec<u8>> {
    // Not a pipe, which a daemon that it starts would keep open. Not a disk: it may be a secret.
    let mut output = memory_file("output")?;
    let command = command.process_group(0).stdout(output.try_clone()?);
    let mut child = command.spawn()?;
    let has_ended = end_within(&child, limit, wanted)?;
    let status = child.wait()?;
    ensure!(has_ended, "it did not end within {} s", limit.as_secs());
    ensure!(status.success(), "it ended with {status}");
    output.rewind()?;
    let mut bytes = Vec::new();
    io::copy(&mut output.take(MAX_OUTPUT + 1), &mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_OUTPUT, "it printed over 1 MiB");
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_loses_its_own_directories_and_the_system_those_of_every_repository() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |name: &str| scratch.path().canonicalize().unwrap().join(name);
        let all = [
            "repo/.venv/bin",
            "link",
            "app/node_modules/a/bin",
            "clone/bin",
            "tools/bin",
        ]
        .map(at);
        std::os::unix::fs::symlink(&all[0], &all[1]).unwrap();
        for directory in ["repo/.git", "repo/sub", "clone/.git"]
            .map(at)
            .iter()
            .chain(&all)
        {
            std::fs::create_dir_all(directory).unwrap();
        }
        let outside = || Outside(all.to_vec());
        assert_eq!(outside().without_project(&at("repo/sub")).0, all[2..]);
        assert_eq!(outside().without_project(&at("tools")).0, all[..4]);
        assert_eq!(outside().without_project(Path::new("/")).0, all);
        assert_eq!(outside().without_repositories().0, all[4..]);
        assert_eq!(outside().without(|_| true).path(), DEFAULT_PATH);
    }

    #[test]
    fn a_command_that_hangs_fails_or_floods_gives_no_output() {
        let run = |script: &str| {
            let mut sh = Outside::of_caller().command("/bin/sh").unwrap();
            output_of(sh.args(["-c", script]), Duration::from_secs(2), None)
                .map_err(|e| e.to_string())
        };
        assert_eq!(run("pwd").unwrap(), b"/\n");
        for (script, error) in [
            ("echo a; sleep 60", "did not end within 2 s"),
            ("echo a; exit 3", "status: 3"),
            ("head -c 2000000 /dev/zero", "over 1 MiB"),
        ] {
            assert!(run(script).unwrap_err().contains(error), "{script}");
        }
    }
}
