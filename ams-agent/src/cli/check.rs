//! `ams check`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use super::options::Selection;
use super::table::{BAD, GOOD, print, print_json};
use crate::attempt::check_file;
use crate::database::fork::protect_offline;
use crate::policy::Effect;
use crate::rules::{Decision, Destination, Host, Rules};
use crate::types::event::Protocol;
use crate::util::text::inert;

#[derive(clap::Args)]
pub struct Args {
    /// HOST[:PORT] (default 443), a URL, udp://HOST:PORT, or "METHOD URL"
    #[arg(required_unless_present = "file")]
    destination: Option<String>,
    /// Ask about a file or directory instead; exit 0 if an attempt can read it
    #[arg(long, value_name = "PATH", conflicts_with = "destination")]
    file: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if let Some(path) = self.file.clone() {
            return self.check_file(&path);
        }
        let to: Destination = self.destination.unwrap_or_default().parse()?;
        let mut effective = self.selection.effective()?;
        for database in effective.database.iter().chain(&effective.other_databases) {
            protect_offline(database, &mut effective.rules);
        }
        let decision = decide(&effective.rules, &to);
        let allowed = decision.passes();
        let effect = if allowed { Effect::Allow } else { Effect::Deny };
        let mut listed = effective.listed.iter().filter(|s| s.effect == effect);
        let deciding = listed.find(|sourced| Some(sourced.rule.to_string()) == decision.rule);
        let origin = deciding.map(|sourced| &sourced.source);
        if self.json {
            print_json(&json!({
                "allowed": allowed,
                "host": to.host.to_string(),
                "port": to.port,
                "protocol": to.protocol,
                "rule": decision.rule,
                "origin": origin,
                "reason": decision.reason,
                "remedy": decision.remedy,
            }))?;
        } else {
            let mut why = match &decision.rule {
                Some(rule) if allowed => format!("by the rule {rule}"),
                _ => decision.reason,
            };
            why.extend(origin.map(|origin| format!(", from {origin}")));
            if let Some(rule) = &decision.remedy {
                why += &format!("; --allow {} would permit it", shell_words::quote(rule));
            }
            let (style, word) = match allowed {
                true => (GOOD, "allowed"),
                false => (BAD, "refused"),
            };
            let answer = format!("{to}: {why}");
            print(format!("{style}{word}{style:#} {}\n", inert(&answer)))?;
        }
        Ok(ExitCode::from(u8::from(!allowed)))
    }

    fn check_file(self, path: &Path) -> anyhow::Result<ExitCode> {
        let repo = self.selection.repo.clone();
        let answer = check_file(&self.selection.effective()?, repo.as_deref(), path)?;
        if self.json {
            let mut shown = json!(answer);
            shown["path"] = std::path::absolute(path)?.to_string_lossy().into();
            print_json(&shown)?;
        } else {
            let (style, word) = match (answer.read, answer.write) {
                (_, true) => (GOOD, "writable"),
                (true, _) => (GOOD, "readable"),
                _ => (BAD, "refused"),
            };
            let remedy = answer
                .remedy
                .map(|remedy| format!("; {remedy}"))
                .unwrap_or_default();
            let why = format!("{}: {}{remedy}", path.display(), answer.reason);
            print(format!("{style}{word}{style:#} {}\n", inert(&why)))?;
        }
        Ok(ExitCode::from(u8::from(!answer.read)))
    }
}

/// A path without a method is asked for with GET, as a browser or curl would.
fn decide(rules: &Rules, to: &Destination) -> Decision {
    let is_request = to.protocol == Protocol::Tcp && (to.method.is_some() || to.path.is_some());
    match &to.host {
        Host::Name(name) if is_request => {
            let path = to.path.as_deref().unwrap_or("/");
            rules.decide_request(name, to.port, to.method.unwrap_or("GET"), path)
        }
        host => rules.decide(host, to.port, to.protocol),
    }
}
