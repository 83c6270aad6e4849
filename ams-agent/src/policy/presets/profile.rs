//! A profile: a file of settings that an option lays over the agent's usual one.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::agent_files::InHome;
use crate::profiles::expand;
use crate::types::settings::HomeFile;

/// No agent can parse it. Were the file missing, the agent would go to its usual server.
const NOT_CHOSEN: &str = "To use this profile, name it in the command that you give to ams.\n";

#[derive(Deserialize)]
pub(super) struct Profiles {
    /// The usual file. A profile lies beside it, with its own name and a dot in front.
    pub of: InHome,
    /// The options that take a profile's name.
    options: Vec<String>,
}

impl Profiles {
    /// The file that `arguments` choose, beside the caller's `usual` one.
    pub fn chosen(&self, usual: &Path, arguments: &[OsString]) -> Option<PathBuf> {
        let words = Vec::from_iter(
            arguments
                .iter()
                .take_while(|word| *word != "--")
                .map(|word| word.to_string_lossy()),
        );
        let name_at = |at: usize| {
            self.options
                .iter()
                .find_map(|option| match words[at].strip_prefix(option)? {
                    "" => words.get(at + 1).map(|name| &**name),
                    rest if option.starts_with("--") => rest.strip_prefix('='),
                    rest => Some(rest.trim_start_matches('=')),
                })
        };
        let name = (0..words.len())
            .rev()
            .find_map(name_at)?
            .trim_matches(['"', '\'']);
        Some(usual.with_file_name(format!("{name}.{}", usual.file_name()?.display())))
    }

    /// Stand-ins for all but the `chosen` one, whose settings are in the copy of the usual file.
    pub fn others(&self, usual: &Path, chosen: Option<&Path>) -> Vec<HomeFile> {
        let Some((directory, name)) = usual.parent().zip(usual.file_name()) else {
            return Vec::new();
        };
        let mut files = expand(directory, &format!("*.{}", name.display()));
        files.retain(|file| chosen != Some(&directory.join(file)));
        let stand_in = |file| HomeFile {
            path: Path::new(&*self.of).with_file_name(file),
            contents: NOT_CHOSEN.into(),
        };
        files.into_iter().map(stand_in).collect()
    }
}
