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
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use super::fs::memory_file;

/// `npm run`, direnv and their like export the repository's settings under these.
const TAINTED: [&str; 5] = ["npm_", "yarn_", "pnpm_", "node_options", "python"];
const MAX_OUTPUT: u64 = 1 << 20;

/// The directories of the caller's `PATH` that can be trusted.
#[derive(Clone, Debug, Default)]
pub struct Outside(Vec<PathBuf>);

impl Outside {
    pub fn of_caller() -> Self {
        let path = env::var_os("PATH");
        Self(path.iter().flat_map(env::split_paths).collect())
            .without(|path| !path.is_absolute() || path.ends_with("node_modules/.bin"))
    }

    pub fn without(mut self, is_untrusted: impl Fn(&Path) -> bool) -> Self {
        self.0.retain(|directory| !is_untrusted(directory));
        self
    }

    pub fn path(&self) -> OsString {
        // They came out of one `PATH`, so none holds a colon.
        env::join_paths(&self.0).unwrap_or_default()
    }

    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let mut candidates = self.0.iter().map(|directory| directory.join(name));
        candidates.find(|file| file.is_file())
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
        command.env("PATH", env::join_paths(&self.0)?);
        Ok(command)
    }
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
