//! `ams shim install`.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args as _;
use shell_words::{join, quote};

use super::wrapped::{MARK, first_on_path, is_wrapper};
use crate::cli::messages::say;
use crate::cli::run;
use crate::policy::Policy;
use crate::util::fs::replace;

/// The programs that get the preset of their name.
const AGENTS: [&str; 2] = ["claude", "codex"];
/// They say where things are, and a caller such as loopover passes none of them on.
const PLACES: [&str; 7] = [
    "AMS_POLICY",
    "AMS_SOCKET",
    "AMS_STATE_DIR",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "LOOPOVER_MINER_AMS_POLICY_PATH",
    "LOOPOVER_MINER_CONFIG_DIR",
];

#[derive(clap::Args)]
pub struct Args {
    /// Where the wrappers go. It must come before the real programs on the caller's PATH
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The programs to wrap, such as claude and codex
    #[arg(value_name = "NAME", required = true, value_parser = parse_name)]
    names: Vec<String>,
    /// The policy file that the wrappers use
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Do not give claude and codex their presets
    #[arg(long)]
    no_preset: bool,
    /// More options for `ams run`, such as --timeout 30m
    #[arg(last = true, value_name = "RUN_OPTION")]
    options: Vec<String>,
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    if text == "ams" || text == "git" {
        return Err("ams itself runs that program, so it cannot be wrapped");
    }
    let is_name = Path::new(text).file_name() == Some(text.as_ref()) && !text.starts_with('-');
    let name = is_name.then(|| text.to_owned());
    name.ok_or("give a program's bare name, such as claude")
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut options = self.options.clone();
        if let Some(path) = &self.policy {
            Policy::load(Some(path))?.validate()?;
            options.push(format!("--policy={}", as_text(path)?));
        }
        let words = ["--here"]
            .into_iter()
            .chain(options.iter().map(String::as_str));
        let parser = run::Args::augment_args(clap::Command::new("ams run").no_binary_name(true));
        let parsed = parser.try_get_matches_from(words.chain(["--", "program"]))?;
        ensure!(
            parsed.get_raw("command").is_some_and(|all| all.len() == 1),
            "only options of `ams run` may follow `--`"
        );
        for path in self.names.iter().map(|name| self.directory.join(name)) {
            ensure!(
                path.symlink_metadata().is_err() || is_wrapper(&path),
                "{} exists and is no wrapper: choose another directory, earlier on PATH",
                path.display()
            );
        }
        for name in &self.names {
            let (path, script) = (self.directory.join(name), self.script(name, &options)?);
            self.write(&path, &script)
                .with_context(|| format!("cannot write {}", path.display()))?;
            say(format_args!("wrote {}", path.display()));
            if !first_on_path(name, |_| true).is_some_and(|found| is_wrapper(&found)) {
                let directory = self.directory.display();
                say(format_args!(
                    "{name} is confined only for a caller that has {directory} first on its PATH"
                ));
            }
        }
        Ok(())
    }

    /// It ends in `exec`, so that a SIGKILL for the wrapper reaches ams.
    fn script(&self, name: &str, options: &[String]) -> Result<String> {
        let mut script = MARK.to_owned();
        for variable in PLACES {
            if let Some(path) = std::env::var_os(variable).filter(|path| !path.is_empty()) {
                let path = as_text(path.as_ref())?;
                let assignment = format!("export {variable}={}", quote(&path));
                script += &format!("[ -n \"${variable}\" ] || {assignment}\n");
            }
        }
        let ams = as_text(&std::env::current_exe()?)?;
        let mut words = vec![ams, "shim".into(), "exec".into(), name.into()];
        let has_preset = AGENTS.contains(&name) && !self.no_preset;
        let preset = has_preset.then(|| format!("--preset={name}"));
        words.extend(
            preset
                .iter()
                .chain(options)
                .map(|word| format!("--with={word}")),
        );
        Ok(format!("{script}exec {} -- \"$@\"\n", join(words)))
    }

    /// A caller that starts it meanwhile gets the old wrapper or the new, never half of one.
    fn write(&self, path: &Path, script: &str) -> std::io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        replace(path, 0o755, |file| {
            // Whatever the umask, the caller may be another user.
            file.set_permissions(Permissions::from_mode(0o755))?;
            file.write_all(script.as_bytes())
        })
    }
}

fn as_text(path: &Path) -> Result<String> {
    let whole = std::path::absolute(path)?.into_os_string().into_string();
    let unfit = || format!("{} is not UTF-8, so no wrapper can name it", path.display());
    whole.ok().with_context(unfit)
}
