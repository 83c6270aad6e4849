//! The git command line, with hooks and file monitors off.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::io::ErrorKind::BrokenPipe;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use super::{At, Result, WorkspaceError};
use crate::util::outside::{Outside, end_within};
use crate::util::{parallel, sys};

/// A hook or an alias that calls ams exports these, and they would redirect every command.
const INHERITED: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
];

/// Every command has these, after all of the caller's.
pub const OWN_SETTINGS: [(&str, &str); 5] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("maintenance.auto", "false"),
    ("gc.auto", "0"),
    ("submodule.recurse", "false"),
];

/// How git speaks of a full disk. It does not always say why a write failed.
const DISK_FULL: &[&str] = &[
    "No space left on device",
    "Disk quota exceeded",
    "Out of diskspace",
    "unable to write",
];
/// And of the machine's other failures. Its exit status is the same as for a damaged repository.
const MACHINE_FAILED: &[&str] = &[
    "Cannot allocate memory",
    "File too large",
    "Input/output error",
    "Out of memory",
    "Permission denied",
    "Read-only file system",
    "Resource temporarily unavailable",
    "Too many open files",
    "died of signal",
    "insufficient permission",
];
/// Damaged files can crash git, and would on every try.
const CRASHES: [i32; 3] = [libc::SIGABRT, libc::SIGBUS, libc::SIGSEGV];

/// Where git is found, and its `PATH` unless it works on a repository.
static SYSTEM: LazyLock<Outside> = LazyLock::new(Outside::of_system);

enum Terminal {
    Shared,
    /// In a group of its own, which Ctrl-C does not reach.
    Behind,
    None,
}

pub struct Git {
    command: Command,
    settings: usize,
    input: Vec<u8>,
    terminal: Terminal,
    limit: Option<Duration>,
}

impl Git {
    pub fn new(directory: &Path) -> Self {
        let program = SYSTEM.find("git").unwrap_or_else(|| "/usr/bin/git".into());
        let mut command = Command::new(program);
        command.env("PATH", SYSTEM.path());
        command.current_dir(directory).stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        for name in INHERITED {
            command.env_remove(name);
        }
        // The caller's settings count only if git could read their number.
        let inherited = env::var("GIT_CONFIG_COUNT").ok();
        let git = Self {
            command,
            settings: inherited.and_then(|count| count.parse().ok()).unwrap_or(0),
            input: Vec::new(),
            terminal: Terminal::Behind,
            limit: None,
        };
        let git = git.env("LC_ALL", "C").env("GIT_OPTIONAL_LOCKS", "0");
        (OWN_SETTINGS.iter()).fold(git, |git, (key, value)| git.set(key, value))
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Overrides a config key. Unlike `-c`, this takes any name, even one with `=` in it.
    pub fn set(mut self, key: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        let number = self.settings;
        self.settings += 1;
        self.env(&format!("GIT_CONFIG_KEY_{number}"), key)
            .env(&format!("GIT_CONFIG_VALUE_{number}"), value)
            .env("GIT_CONFIG_COUNT", (number + 1).to_string())
    }

    /// Adds arguments as one would type them. Only constants are split, never a name or a path.
    pub fn words(self, words: &'static str) -> Self {
        self.args(words.split(' '))
    }

    /// In a partial clone, git would ask the remote for any id that the attempt cares to name.
    pub fn offline(self) -> Self {
        self.env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_ALLOW_PROTOCOL", "none")
    }

    /// Streams large files, and maps little of a pack at a time, so that memory stays bounded.
    pub fn frugal(self) -> Self {
        self.set("core.bigFileThreshold", "8m")
            .set("core.packedGitWindowSize", "8m")
            .set("core.packedGitLimit", "32m")
            // Else glibc hands zlib's buffers back to the kernel after every object.
            .env("MALLOC_TRIM_THRESHOLD_", "4000000")
    }

    pub fn args<A: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        self.command.args(args);
        self
    }

    /// Sends each item on stdin, followed by `end`.
    pub fn items<I: AsRef<[u8]>>(mut self, items: impl IntoIterator<Item = I>, end: u8) -> Self {
        for item in items {
            self.input.extend_from_slice(item.as_ref());
            self.input.push(end);
        }
        self
    }

    pub fn input(mut self, bytes: Vec<u8>) -> Self {
        self.input = bytes;
        self
    }

    pub fn stdin(mut self, source: impl Into<Stdio>) -> Self {
        self.command.stdin(source);
        self
    }

    pub fn stdout(mut self, sink: impl Into<Stdio>) -> Self {
        self.command.stdout(sink);
        self
    }

    /// Lets it prompt on the terminal and die of Ctrl-C, which a step that saves work must not.
    pub fn interruptible(mut self) -> Self {
        self.terminal = Terminal::Shared;
        self
    }

    /// For one that runs while the attempt has the terminal.
    pub fn detached(mut self) -> Self {
        self.terminal = Terminal::None;
        self
    }

    /// For one that prints little, and may wait for a user who is away.
    pub fn within(mut self, limit: Duration) -> Self {
        self.limit = Some(limit);
        self.detached()
    }

    fn spawn(&mut self) -> Result<Child> {
        match self.terminal {
            Terminal::Shared => {}
            Terminal::Behind => {
                _ = self
                    .command
                    .process_group(0)
                    .env("GIT_TERMINAL_PROMPT", "0")
            }
            Terminal::None => sys::detach(&mut self.command),
        }
        self.command.spawn().map_err(WorkspaceError::NoGit)
    }

    /// Runs it to the end; an exit status outside `expected` is an error.
    pub fn output(mut self, expected: &[i32]) -> Result<Output> {
        let input = std::mem::take(&mut self.input);
        if input.is_empty() {
            let child = self.spawn()?;
            return self.wait(child, expected);
        }
        self.feed(expected, |stdin| {
            stdin.write_all(&input).at(Path::new("git"))
        })
    }

    /// Like [`Self::output`], for input that is too large to hold.
    pub fn feed(
        mut self,
        expected: &[i32],
        write: impl FnOnce(&mut ChildStdin) -> Result<()> + Send,
    ) -> Result<Output> {
        let mut child = self.spawn()?;
        let stdin = child.stdin.take();
        let (output, written) = parallel::join(
            || self.wait(child, expected),
            || stdin.map_or(Ok(()), |mut stdin| write(&mut stdin)),
        );
        match written {
            // If git stops reading, its status says why.
            Err(WorkspaceError::Io { error, .. }) if error.kind() == BrokenPipe => output,
            written => written.and(output),
        }
    }

    /// Hands what git prints to `read`. If that fails, git is cut off.
    pub fn stream<T>(
        mut self,
        read: impl FnOnce(ChildStdout) -> io::Result<T>,
    ) -> Result<io::Result<T>> {
        let mut child = self.spawn()?;
        let stdout = child.stdout.take().ok_or(BrokenPipe.into());
        match parallel::join(|| stdout.and_then(read), || self.wait(child, &[0])) {
            (Ok(taken), ended) => ended.map(|_| Ok(taken)),
            (failed, _) => Ok(failed),
        }
    }

    fn wait(&self, mut child: Child, expected: &[i32]) -> Result<Output> {
        let command = self
            .command
            .get_args()
            .next()
            .unwrap_or(OsStr::new("git"))
            .display()
            .to_string();
        if let Some(limit) = self.limit
            && !end_within(&child, limit, None).map_err(WorkspaceError::NoGit)?
        {
            child.wait().map_err(WorkspaceError::NoGit)?;
            return Err(WorkspaceError::Git {
                command,
                message: format!("it did not end within {} s", limit.as_secs()),
            });
        }
        let output = child.wait_with_output().map_err(WorkspaceError::NoGit)?;
        let code = output.status.code();
        if code.is_some_and(|code| expected.contains(&code)) {
            return Ok(output);
        }
        Err(failure(command, &output))
    }

    pub fn run(self) -> Result<()> {
        self.output(&[0]).map(drop)
    }

    pub fn text(self) -> Result<String> {
        Ok(text(&self.output(&[0])?.stdout))
    }

    pub fn lines(self) -> Result<Vec<String>> {
        Ok(self.text()?.lines().map(str::to_owned).collect())
    }

    /// For the commands that answer "no" with status 1.
    pub fn text_if_any(self) -> Result<Option<String>> {
        let output = self.output(&[0, 1])?;
        Ok(output.status.success().then(|| text(&output.stdout)))
    }

    /// The items that `-z` prints; none for the status 1 that means "no match".
    pub fn fields(self) -> Result<Vec<Vec<u8>>> {
        let stdout = self.output(&[0, 1])?.stdout;
        Ok(pieces(&stdout, 0).map(<[u8]>::to_vec).collect())
    }
}

fn failure(command: String, output: &Output) -> WorkspaceError {
    let stderr = text(&output.stderr);
    // Git warns of a config file that it may not read, and goes on.
    let errors = || stderr.lines().filter(|line| !line.starts_with("warning:"));
    let says = |signs: &[&str]| errors().any(|line| signs.iter().any(|sign| line.contains(sign)));
    let signal = output.status.signal();
    let was_killed = signal.is_some_and(|signal| !CRASHES.contains(&signal));
    let message = match stderr.is_empty() || was_killed {
        true => output.status.to_string(),
        false => stderr.lines().take(8).collect::<Vec<_>>().join("\n"),
    };
    let remedy = if says(DISK_FULL) {
        "; if the disk is full, free some space, for example with `ams gc`"
    } else if was_killed || says(MACHINE_FAILED) {
        ""
    } else {
        return WorkspaceError::Git { command, message };
    };
    WorkspaceError::GitCutShort {
        command,
        message,
        remedy,
    }
}

/// What `rev-list` takes for "and nothing that these reach".
pub fn but_not(ids: impl IntoIterator<Item = impl Display>) -> impl Iterator<Item = String> {
    ids.into_iter().map(|id| format!("^{id}"))
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}

/// What stands between the separators, unless it is empty.
pub fn pieces(bytes: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let pieces = bytes.split(move |byte| *byte == separator);
    pieces.filter(|piece| !piece.is_empty())
}

/// Splits at the first `separator`.
pub fn split(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|byte| *byte == separator)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}

pub fn os(bytes: &[u8]) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec())
}
