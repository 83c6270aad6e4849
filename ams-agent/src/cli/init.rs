//! `ams init`.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::messages::say;
use super::options::checkout;
use super::table::print_json;
use crate::policy::{Policy, Preset, PresetName, starter};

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
        let path = self
            .policy
            .or_else(Policy::named_by_variable)
            .or_else(Policy::user_file);
        let path =
            path.context("HOME is not set, so the policy has no place: give --policy FILE")?;
        if !self.force && path.symlink_metadata().is_ok() {
            bail!(
                "{} exists: edit it, or replace it with --force",
                path.display()
            );
        }
        let checkout = checkout(self.repo.as_deref())?;
        let files = checkout.file_names(None).unwrap_or_default();
        let (mut confirmed, mut proposed) = (self.presets, Vec::new());
        for name in PresetName::all() {
            let preset = name.load()?;
            let wanted =
                preset.is_used_by(files.iter()) || name.is_agent() && is_installed(name.base());
            if !wanted || confirmed.iter().any(|given| given.base() == name.base()) {
                continue;
            }
            match self.yes || io::stdin().is_terminal() && confirm(name, &preset)? {
                true => confirmed.push(name),
                false => proposed.push(name),
            }
        }
        write(&path, &starter(&confirmed, &proposed))
            .with_context(|| format!("{} cannot be written", path.display()))?;

        let [confirmed, proposed] = [confirmed, proposed]
            .map(|names| names.iter().map(PresetName::to_string).collect::<Vec<_>>());
        if self.json {
            let path = path.display().to_string();
            return Ok(print_json(
                &serde_json::json!({"path": path, "presets": confirmed, "proposed": proposed}),
            )?);
        }
        say(format_args!(
            "wrote {}; `ams policy show` prints what it allows",
            path.display()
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

fn confirm(name: PresetName, preset: &Preset) -> io::Result<bool> {
    let risks = preset
        .hosts
        .iter()
        .map(|host| host.risk)
        .chain(preset.registry.iter().map(|r| r.risk));
    let risk = risks
        .max()
        .map(|risk| format!("; {}", risk.meaning()))
        .unwrap_or_default();
    write!(
        io::stderr(),
        "ams: allow {name} ({}{risk})? [y/N] ",
        preset.description
    )?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}
