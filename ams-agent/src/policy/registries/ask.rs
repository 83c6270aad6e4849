//! Asks a package client about its own defaults, out of the repository's reach.

use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::ensure;

use super::cache::Cache;
use super::search::Search;

const TIMEOUT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(10);
/// `npm run` and its like export the repository's settings under these.
const TAINTED: [&str; 5] = ["npm_", "yarn_", "pnpm_", "node_options", "python"];

impl Search<'_> {
    /// What `extract` finds in the output of `command`; `None` if its program is missing or fails.
    ///
    /// The answer is cached until the program or `settings` change, or for a day.
    pub(super) fn ask(
        &mut self,
        command: &[&str],
        settings: &str,
        extract: fn(&str) -> Vec<String>,
    ) -> Option<Vec<String>> {
        let (name, arguments) = command.split_first()?;
        let trusted = |directory: &PathBuf| {
            !directory.ends_with("node_modules/.bin") && !self.checkout.controls(directory)
        };
        let mut path: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
        path.retain(trusted);
        let mut candidates = path.iter().map(|directory| directory.join(name));
        let program = candidates.find(|file| file.is_file())?;
        let changed = program.metadata().and_then(|file| file.modified()).ok();
        let question = format!("{program:?} {changed:?} {arguments:?} {settings}");
        let answer = Cache::new(self.state, &question)
            .get(|| Ok(extract(&run(&program, arguments, &path)?)));
        let command = command.join(" ");
        let failed = |why| self.notice(format!("`{command}` did not tell its registry: {why}"));
        answer.map_err(failed).ok()
    }
}

fn run(program: &Path, arguments: &[&str], path: &[PathBuf]) -> anyhow::Result<String> {
    let untainted = env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy().to_lowercase();
        !TAINTED.iter().any(|prefix| name.starts_with(prefix))
    });
    let mut output = tempfile::tempfile()?;
    let mut child = Command::new(program)
        .args(arguments)
        .current_dir("/")
        .env_clear()
        .envs(untainted)
        .env("PATH", env::join_paths(path)?)
        .env("COLUMNS", "1000")
        // Asking must send nothing.
        .env("npm_config_update_notifier", "false")
        .env("COREPACK_ENABLE_NETWORK", "0")
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(Stdio::null())
        .spawn()?;
    let deadline = Instant::now() + TIMEOUT;
    while child.try_wait()?.is_none() && Instant::now() < deadline {
        thread::sleep(POLL);
    }
    child.kill()?;
    let status = child.wait()?;
    ensure!(status.success(), "it ended with {status}");
    output.rewind()?;
    Ok(io::read_to_string(output)?)
}
