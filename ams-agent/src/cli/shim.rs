//! `ams shim`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args as _;

use super::run;
use crate::host::shim::{Wrappers, as_text};
use crate::host::wrapper;
use crate::policy::Policy;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write wrappers that run each named program as an attempt
    Install(Install),
    #[command(hide = true)]
    Exec {
        name: String,
        /// An option for `ams run`.
        #[arg(long)]
        with: Vec<OsString>,
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
}

#[derive(clap::Args)]
pub struct Install {
    /// Where the wrappers go. It must come before the real programs on the caller's PATH
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The programs to wrap, such as claude and codex
    #[arg(value_name = "NAME", required = true, value_parser = parse_name)]
    names: Vec<String>,
    /// The policy file that the wrappers use
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Do not give agents their presets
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

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Install(install) => install.run().map(|()| ExitCode::SUCCESS),
            Self::Exec {
                name,
                with,
                arguments,
            } => Ok(wrapper::exec(&name, with, arguments).into()),
        }
    }
}

impl Install {
    fn run(self) -> Result<()> {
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
        Wrappers {
            directory: self.directory,
            options,
            presets: (!self.no_preset).then(|| Policy::presets(self.policy.as_deref())),
        }
        .install(&self.names)
    }
}
