//! How an agent keeps and resumes its conversations.

use std::ffi::OsString;
use std::path::Path;

use serde::Deserialize;

use super::agent_files::InHome;
use crate::profiles::ends_with;
use crate::store::checkpoint::Resume;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Sessions {
    /// Patterns for the files and directories that a checkpoint keeps. No login may lie there.
    pub paths: Vec<InHome>,
    /// The arguments that resume the latest. `{PATTERN}` is the name of the latest such file.
    resume: Vec<String>,
    /// Any of these arguments asks for an earlier conversation.
    pub asking: Vec<String>,
    /// The options that a resumed agent gets again. One that ends in `=` takes a value, and in `=...` a list.
    options: Vec<String>,
}

impl Sessions {
    /// For an agent that was started as `program` with `arguments`. `None` if it cannot resume.
    pub fn resume(&self, program: &OsString, arguments: &[OsString]) -> Option<Resume> {
        let (mut options, mut rest) = (Vec::new(), arguments.iter().peekable());
        while let Some(word) = rest.next().filter(|word| *word != "--") {
            let text = word.to_string_lossy();
            let is_whole =
                |known: &String| *known == text || known.ends_with('=') && text.starts_with(known);
            let name = text.split('=').next().unwrap_or_default();
            if self.options.contains(&format!("{name}=...")) {
                options.push(word.clone());
                let is_value =
                    |word: &&OsString| name == text && !word.as_encoded_bytes().starts_with(b"-");
                options.extend(std::iter::from_fn(|| rest.next_if(is_value)).cloned());
            } else if self.options.iter().any(is_whole) {
                options.push(word.clone());
            } else if self.options.contains(&format!("{text}=")) {
                options.extend([word].into_iter().chain(rest.next()).cloned());
            }
        }
        (!self.resume.is_empty()).then(|| Resume {
            program: program.clone(),
            words: self.resume.clone(),
            options,
        })
    }
}

/// `files` are those of the stored session, the latest first. Without any, the agent starts anew.
pub fn resuming(resume: &Resume, files: &[String]) -> Vec<OsString> {
    let fill = |word: &String| {
        let Some(pattern) = word
            .strip_prefix('{')
            .and_then(|rest| rest.strip_suffix('}'))
        else {
            return Some(word.into());
        };
        let fitting = files
            .iter()
            .map(Path::new)
            .filter(|file| ends_with(file, pattern));
        // The attempt chose the name, which must not read as an option.
        let mut names = fitting.filter_map(Path::file_stem);
        names
            .find(|name| !name.as_encoded_bytes().starts_with(b"-"))
            .map(OsString::from)
    };
    let words: Option<Vec<_>> = resume.words.iter().map(fill).collect();
    let words = words.filter(|_| !files.is_empty()).unwrap_or_default();
    [vec![resume.program.clone()], words, resume.options.clone()].concat()
}
