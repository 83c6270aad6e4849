//! What the command line adds to a policy, read and checked.

use super::entry::{Entry, List};
use super::error::PolicyError;
use super::options::Options;
use super::presets::{PresetName, Presets};
use super::schema::VariableName;
use crate::rules::Rule;

#[derive(Default)]
pub struct Flags {
    pub allow: Vec<Rule>,
    pub presets: Vec<PresetName>,
    /// Without a value, the caller's variable is passed.
    pub env: Vec<(String, Option<String>)>,
    pub warnings: Vec<String>,
}

impl Flags {
    pub fn read(options: &Options, known: &Presets) -> Result<Self, PolicyError> {
        let (mut flags, mut errors) = (Self::default(), Vec::new());
        let mut refuse = |flag, problem| errors.push(PolicyError::Flag { flag, problem });
        for text in &options.allow {
            let entry = Entry::read(text, List::Allow);
            flags.allow.extend(entry.rules);
            for remark in entry.remarks {
                let (flag, problem) = (named("--allow", &remark.piece), remark.problem);
                match remark.is_warning {
                    true => flags.warnings.push(format!("{flag}: warning: {problem}")),
                    false => refuse(flag, problem),
                }
            }
        }
        for text in options.presets.iter().flat_map(|text| text.split(',')) {
            match known.named(text) {
                Ok(name) => flags.presets.push(name),
                Err(problem) => refuse(named("--preset", text), problem),
            }
        }
        for text in &options.env {
            let (name, value) = text.split_once('=').unzip();
            match name.unwrap_or(text).parse() {
                Ok(VariableName(name)) => flags.env.push((name, value.map(str::to_owned))),
                Err(problem) => refuse("--env".to_owned(), problem.to_owned()),
            }
        }
        match errors.is_empty() {
            true => Ok(flags),
            false => Err(PolicyError::Several(errors)),
        }
    }
}

/// A pasted URL may hold a password, or a token in its query.
fn named(flag: &str, text: &str) -> String {
    let text = text.rsplit_once('@').map_or(text, |(_, rest)| rest);
    let is_url = |(before, _): &(&str, &str)| before.contains('/');
    let text = text
        .split_once('?')
        .filter(is_url)
        .map_or(text, |(url, _)| url);
    format!("{flag} {text}")
}
