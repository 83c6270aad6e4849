//! `ams init`.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde_json::json;

use super::messages::say;
use super::options::checkout;
use super::table::print_json;
use crate::policy::{Policy, PresetName, starter};

#[derive(clap::Args)]
pub struct Args {
    /// The file to write; default: AMS_POLICY, else ~/.config/ams/policy.yaml
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Use this preset without asking (repeats)
    #[arg(long = "preset", value_name = "NAME")]
    presets: Vec<PresetName>,
    /// The repository whose manifests suggest presets; default: the current directory's
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Accept every proposed preset
    #[arg(long, short)]
    yes: bool,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let named = self.policy.or_else(Policy::named_by_variable);
        let Some(path) = named.or_else(Policy::user_file) else {
            bail!("HOME is not set, so the policy has no place: give --policy FILE");
        };
        let file = path.display().to_string();
        if !self.force && path.symlink_metadata().is_ok() {
            bail!("{file} exists: edit it, or replace it with --force");
        }
        let checkout = checkout(self.repo.as_deref())?;
        let files = checkout.file_names(None).unwrap_or_default();
        let (mut confirmed, mut proposed) = (self.presets, Vec::new());
        for name in PresetName::all() {
            let preset = name.preset();
            let wanted = preset.is_used_by(&files) || preset.agent && is_installed(name.base());
            if !wanted || confirmed.iter().any(|given| given.base() == name.base()) {
                continue;
            }
            match self.yes || io::stdin().is_terminal() && confirm(name)? {
                true => confirmed.push(name),
                false => proposed.push(name),
            }
        }
        let [confirmed, proposed] = [confirmed, proposed]
            .map(|names| names.iter().map(PresetName::to_string).collect::<Vec<_>>());
        write(&path, &starter(&confirmed, &proposed))
            .with_context(|| format!("{file} cannot be written"))?;

        if self.json {
            let written = json!({"path": file, "presets": confirmed, "proposed": proposed});
            return Ok(print_json(&written)?);
        }
        say(format_args!(
            "wrote {file}; `ams policy show` prints what it allows"
        ));
        if !proposed.is_empty() {
            say(format_args!(
                "proposed, and off until you list them under network.presets: {}",
                proposed.join(", ")
            ));
        }
        Ok(())
    }
}

fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|directory| directory.join(program).is_file())
}

fn confirm(name: PresetName) -> io::Result<bool> {
    let preset = name.preset();
    let risks = preset.hosts.iter().map(|host| host.risk);
    let risk = risks.chain(preset.registry.iter().map(|r| r.risk)).max();
    let mut about = preset.description.clone();
    about.extend(risk.map(|risk| format!("; {}", risk.meaning())));
    write!(io::stderr(), "ams: allow {name} ({about})? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}
