//! `ams init`.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::json;

use super::messages::say;
use super::options::checkout;
use super::table::print_json;
use crate::policy::{Checkout, DatabaseUse, Policy, PresetName, extend, proposed_in, starter};
use crate::util::fs::replace;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write; default: AMS_POLICY, else ~/.config/ams/policy.yaml
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Use this preset without asking (repeats)
    #[arg(long = "preset", value_name = "NAME")]
    presets: Vec<String>,
    /// The repository whose manifests suggest presets; default: the current directory's
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Accept every proposed preset
    #[arg(long, short)]
    yes: bool,
    /// Replace the file if it exists, and do not add to it
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The names of presets.
struct Choice {
    confirmed: Vec<String>,
    proposed: Vec<String>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let named = self.policy.clone().or_else(Policy::named_by_variable);
        let Some(path) = named.or_else(Policy::user_file) else {
            bail!("HOME is not set, so the policy has no place: give --policy FILE");
        };
        let (checkout, file) = (checkout(self.repo.as_deref())?, path.display());
        let is_new = self.force || path.symlink_metadata().is_err();
        let has_database = || {
            Policy::load(Some(&path))
                .is_ok_and(|policy| policy.names_database_for(&checkout.context()))
        };
        let mut offer = DatabaseUse::find(checkout.place()).filter(|_| is_new || !has_database());
        // `--yes` does not, since every run would then need the parent, and a server on this machine.
        let is_wanted = match &offer {
            Some(DatabaseUse {
                line,
                sign,
                missing: None,
            }) if !self.yes && io::stdin().is_terminal() => ask(&format!(
                "give each attempt a fork of the database in {sign} ({line})"
            ))?,
            _ => false,
        };
        let database = offer.take_if(|_| is_wanted).map(|found| found.line);
        if let Some(DatabaseUse {
            line,
            sign,
            missing,
        }) = offer.as_ref().filter(|_| !self.json)
        {
            let export = missing
                .map(|name| format!(", and export its URL as {name}"))
                .unwrap_or_default();
            say(format_args!(
                "{sign} shows a database in use. For a fork of it in each attempt, add `{line}` to the policy{export}"
            ));
        }
        let (choice, said) = if is_new {
            let choice = self.choose(
                &path,
                &checkout,
                |name| name.preset().agent && is_installed(name.base()),
                |_| true,
            )?;
            let mut text = starter(&choice.confirmed, &choice.proposed);
            if database.is_some() {
                text += &format!(
                    "repos:\n{}",
                    extend::section(checkout.place(), database.as_slice(), "  ")
                );
            }
            write(&path, &text).with_context(|| format!("{file} cannot be written"))?;
            (
                choice,
                format!("wrote {file}; `ams policy show` prints what it allows"),
            )
        } else {
            self.extend(&path, &checkout, database.clone())?
        };
        let Choice {
            confirmed,
            proposed,
        } = choice;
        if self.json {
            let written = json!({"path": file.to_string(), "presets": confirmed, "proposed": proposed, "database": database, "proposed_database": offer.map(|found| found.line)});
            return Ok(print_json(&written)?);
        }
        say(said);
        if !proposed.is_empty() {
            say(format_args!(
                "proposed, and off until you list them under network.presets: {}",
                proposed.join(", ")
            ));
        }
        Ok(())
    }

    /// Of the presets that were given, that the repository uses or that are `wanted`, those that are `new`.
    fn choose(
        &self,
        policy: &Path,
        checkout: &Checkout,
        is_wanted: impl Fn(PresetName) -> bool,
        is_new: impl Fn(&PresetName) -> bool,
    ) -> anyhow::Result<Choice> {
        let (known, files) = (
            Policy::presets(Some(policy)),
            checkout.file_names(None).unwrap_or_default(),
        );
        let (mut confirmed, mut proposed) = (known.each_named(&self.presets)?, Vec::new());
        for name in known.all().filter(is_new) {
            let wanted = name.preset().is_used_by(&files) || is_wanted(name);
            if !wanted || confirmed.iter().any(|given| given.base() == name.base()) {
                continue;
            }
            match self.yes || io::stdin().is_terminal() && confirm(name)? {
                true => confirmed.push(name),
                false => proposed.push(name),
            }
        }
        let [confirmed, proposed] = [confirmed, proposed]
            .map(|names| Vec::from_iter(names.iter().map(PresetName::to_string)));
        Ok(Choice {
            confirmed,
            proposed,
        })
    }

    /// Offers what this repository adds to a policy that exists. Also returns what has been done.
    fn extend(
        &self,
        path: &Path,
        checkout: &Checkout,
        database: Option<String>,
    ) -> anyhow::Result<(Choice, String)> {
        let (file, place) = (path.display(), checkout.place());
        let exists = || format!("{file} exists: edit it, or replace it with --force");
        let listed =
            Policy::load(Some(path)).and_then(|policy| policy.presets_for(&checkout.context()));
        let (listed, text) = (
            listed.with_context(exists)?,
            fs::read_to_string(path).with_context(exists)?,
        );
        let is_new = |name: &PresetName| {
            let mut known = listed
                .iter()
                .map(|name| name.base())
                .chain(proposed_in(&text));
            known.all(|known| known != name.base())
        };
        let mut choice = self.choose(path, checkout, |_| false, is_new)?;
        choice
            .confirmed
            .retain(|given| listed.iter().all(|name| name.to_string() != *given));
        let added = Vec::from_iter(
            choice
                .confirmed
                .iter()
                .map(String::as_str)
                .chain(database.as_ref().map(|_| "a database")),
        );
        let presets = (!choice.confirmed.is_empty())
            .then(|| format!("network: {{presets: [{}]}}", choice.confirmed.join(", ")));
        let keys = Vec::from_iter(presets.into_iter().chain(database));
        if keys.is_empty() {
            ensure!(
                !choice.proposed.is_empty(),
                "{}. This repository needs no preset that it does not name",
                exists()
            );
            return Ok((
                choice,
                format!("{file} is unchanged; `ams init --yes` adds what this repository uses"),
            ));
        }
        let Some(extended) = extend::with_section(path, &text, place, &keys) else {
            let section = extend::section(place, &keys, "  ");
            bail!(
                "{file} is unchanged, since ams cannot add to it as it is written. Under `repos`, it needs:\n{}",
                section.trim_end()
            );
        };
        let rewrite = || {
            // It may be a link into the operator's dotfiles.
            let (real, mode) = (path.canonicalize()?, path.metadata()?.permissions());
            replace(&real, 0o600, |new| {
                new.set_permissions(mode)
                    .and_then(|()| new.write_all(extended.as_bytes()))
            })
        };
        rewrite().with_context(|| format!("{file} cannot be written"))?;
        let said = format!(
            "added {} to {file}, for {} alone",
            added.join(", "),
            place.display()
        );
        Ok((choice, said))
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
    ask(&format!("allow {name} ({about})"))
}

fn ask(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "ams: {question}? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}
