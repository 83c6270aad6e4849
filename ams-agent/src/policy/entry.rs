//! One entry of `allow`, `deny` or a secret's `hosts`: its rules, and what is wrong with them.

use serde::Serialize;

use super::presets::PresetName;
use crate::rules::{Requests, Rule, RuleError, Target, split};
use crate::util::text::some_of;

/// Other tools' names for sets of hosts that have no preset.
const NO_PRESET: &str = "bazel chrome clojure containers dart deno dev-tools docker elixir fonts \
    haskell julia lua node-cdns ocaml perl playwright powershell swift terraform zig";
const OS_PACKAGES: [&str; 4] = ["defaults", "linux-distros", "apt", "os_packages"];

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Deny,
    Allow,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum List {
    Allow,
    Deny,
    SecretHosts,
}

/// A policy with an error in any entry is refused, so `rules` is whole wherever it is used.
#[derive(Default)]
pub struct Entry {
    pub rules: Vec<Rule>,
    pub remarks: Vec<Remark>,
}

pub struct Remark {
    /// The part of the entry that it is about.
    pub piece: String,
    pub problem: String,
    pub is_warning: bool,
}

impl Entry {
    pub fn read(text: &str, list: List) -> Self {
        Self::narrowed(text, list, &Requests::default())
    }

    /// The rules in `text`, each for these requests alone.
    pub fn narrowed(text: &str, list: List, requests: &Requests) -> Self {
        let parse = match list {
            List::Allow => str::parse,
            List::Deny => Rule::denial,
            List::SecretHosts => secret_host,
        };
        let mut entry = Self::default();
        for (piece, rule) in split(text, parse) {
            let rule = rule.and_then(|rule| rule.narrowed(requests.clone()));
            let problem = match &rule {
                Ok(rule) => warning(piece, rule, list),
                Err(error) => Some(explain(piece, error, list)),
            };
            entry.remarks.extend(problem.map(|problem| Remark {
                piece: piece.to_owned(),
                problem,
                is_warning: rule.is_ok(),
            }));
            entry.rules.extend(rule);
        }
        entry
    }
}

fn secret_host(text: &str) -> Result<Rule, RuleError> {
    let rule: Rule = text.parse()?;
    rule.ensure_inspectable()?;
    match rule.requests() {
        None => Ok(rule),
        Some(_) => Err(RuleError::MoreThanHost(rule.to_string())),
    }
}

fn explain(piece: &str, error: &RuleError, list: List) -> String {
    if let Some(fix) = instead_of_ecosystem(piece, list) {
        return format!("`{piece}` is not a host: {fix}");
    }
    match error {
        RuleError::PublicSuffix(domain) if list == List::Allow => {
            format!("{error}{}", or_presets_beneath(domain))
        }
        _ => error.to_string(),
    }
}

/// These rules are valid, and open or close something other than their author would think.
fn warning(piece: &str, rule: &Rule, list: List) -> Option<String> {
    if let Some(fix) = instead_of_ecosystem(piece, list) {
        return Some(format!("`{piece}` is read as a host of that name: {fix}"));
    }
    if let Target::Subdomains(domain) | Target::Domain(domain) = rule.target()
        && list != List::Deny
        && domain.covers_public_suffix()
    {
        return Some(format!(
            "{} covers a public suffix, where anyone can get a name: name each host that you need{}",
            rule.target(),
            or_presets_beneath(domain.as_str())
        ));
    }
    let path = Rule::unread_path(piece).filter(|_| rule.requests().is_none())?;
    if path.contains([',', ';']) && path.contains('.') {
        return Some(format!(
            "this is read as one URL, so only {rule} counts: give each host its own entry"
        ));
    }
    let pattern = match path.trim_end_matches('*') {
        "/" => return None,
        directory if directory.ends_with('/') => format!("{directory}**"),
        _ if path.contains('*') => path.to_owned(),
        _ => format!("{path}/**"),
    };
    let narrowed = Rule::denial(&format!("{rule} {pattern}"));
    let fix = match narrowed.ok().filter(|_| list != List::SecretHosts) {
        Some(narrowed) => {
            format!("write \"{narrowed}\" for that path alone, or leave the path out")
        }
        None => "leave the path out".to_owned(),
    };
    Some(format!("a URL stands for its whole host, {rule}: {fix}"))
}

/// What to write for a word that names a preset, or another tool's set of hosts.
fn instead_of_ecosystem(word: &str, list: List) -> Option<String> {
    // Most entries end here, before any preset is parsed.
    if word.contains('.') {
        return None;
    }
    let word = word.to_lowercase();
    let presets = PresetName::meant_by(&word);
    let names = some_of(&presets);
    Some(match (&presets[..], list) {
        ([_, ..], List::Allow) => {
            let flags: String = presets
                .iter()
                .map(|name| format!(" --preset {name}"))
                .collect();
            format!("for the preset, write `presets: [{names}]` under `network`, or pass{flags}")
        }
        ([_, ..], List::Deny) => format!("to close the preset {names}, take it out of `presets`"),
        ([_, ..], List::SecretHosts) => {
            format!("name the hosts, which `ams presets` lists for the preset {names}")
        }
        _ if OS_PACKAGES.contains(&word.as_str()) => {
            "remove it, since `network.os_packages` decides about the distribution's mirrors".into()
        }
        _ if NO_PRESET.split(' ').any(|name| name == word) => {
            "ams has no preset for it, so name the hosts".into()
        }
        _ if matches!(word.as_str(), "webfetch" | "websearch") => {
            "remove this permission of Claude Code's, and name the hosts".into()
        }
        _ => return None,
    })
}

/// Ends a piece of advice with the presets that have hosts beneath `domain`.
fn or_presets_beneath(domain: &str) -> String {
    let has_host = |name: &PresetName| {
        let mut targets = name.preset().hosts.iter().map(|host| host.host.target());
        targets.any(
            |target| matches!(target, Target::Name(host) if host.parents().any(|p| p == domain)),
        )
    };
    // Beneath `com` there is one of nearly every preset.
    let presets = PresetName::built_in()
        .filter(|name| domain.contains('.') && !name.preset().has_providers());
    let presets = Vec::from_iter(presets.filter(has_host).map(|name| format!("`{name}`")));
    match presets.is_empty() {
        true => String::new(),
        false => format!(", or use the preset {}", presets.join(" or ")),
    }
}
