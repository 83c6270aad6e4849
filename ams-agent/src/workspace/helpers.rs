//! Git with the programs that it starts to sign and to log in. None of them comes from the work tree.

use std::path::Path;

use super::git::Git;
use super::{Repository, Result, WorkspaceError};
use crate::util::outside::controls;

impl Repository {
    /// It starts in `/`, so that no relative name finds a file of the repository's.
    pub(super) fn git_with_helpers(&self, names_program: impl Fn(&str) -> bool) -> Result<Git> {
        for setting in self
            .config
            .iter()
            .filter(|setting| names_program(&setting.name))
        {
            let mut words = setting.value.split([' ', '!', '"', '\'']);
            if words.any(|word| self.holds_path(word)) {
                return Err(WorkspaceError::OwnProgram(setting.name.clone()));
            }
        }
        Ok(self.git_at(Path::new("/")))
    }

    fn holds_path(&self, word: &str) -> bool {
        let in_home = word.strip_prefix("~/").or(word.strip_prefix("$HOME/"));
        let path = in_home
            .zip(std::env::home_dir())
            .map_or(word.into(), |(rest, home)| home.join(rest));
        path.is_absolute() && controls(self.root(), &path)
    }
}
