//! Signing the commits that ams makes, where the caller's git signs.

use std::time::Duration;

use super::branch::commit_tree;
use super::git::Git;
use super::{Repository, Result};

/// The settings that name a program to sign with, and git's own values.
const PROGRAMS: [(&str, &str); 5] = [
    ("gpg.program", "gpg"),
    ("gpg.openpgp.program", "gpg"),
    ("gpg.x509.program", "gpgsm"),
    ("gpg.ssh.program", "ssh-keygen"),
    ("gpg.ssh.defaultkeycommand", "false"),
];
/// Long enough to touch a key. The work must be saved, whether or not its user is there.
const UNATTENDED_LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub enum User {
    /// A passphrase may be asked for.
    Present,
    MayBeAway,
}

impl Repository {
    fn signs(&self) -> Result<bool> {
        Ok(self.setting("commit.gpgsign").is_some()
            && self
                .git()
                .words("config --type=bool commit.gpgsign")
                .text()?
                == "true")
    }

    /// If signing fails, the commit is made without, and the second part is a line that says so.
    pub(super) fn commit_signed(
        &self,
        tree: &str,
        parents: &[&str],
        message: &str,
        user: User,
    ) -> Result<(String, Option<String>)> {
        let sign = || {
            let git = match user {
                User::Present => self.signer()?.interruptible(),
                User::MayBeAway => self.signer()?.within(UNATTENDED_LIMIT),
            };
            commit_tree(git, &["--gpg-sign"], tree, parents, message)
        };
        let failure = match self.signs().and_then(|signs| signs.then(sign).transpose()) {
            Ok(Some(commit)) => return Ok((commit, None)),
            Ok(None) => None,
            Err(error) => Some(format!(
                "its commit could not be signed: {}",
                error.to_string().replace('\n', "; ")
            )),
        };
        Ok((self.commit(tree, parents, message)?, failure))
    }

    /// An attempt that worked in place may have written the repository's own settings.
    fn signer(&self) -> Result<Git> {
        let mut git = self.git_with_helpers(|name| PROGRAMS.iter().any(|(key, _)| name == *key))?;
        for (key, usual) in PROGRAMS {
            let all = || self.config.iter().filter(|setting| setting.name == key);
            if all().any(|setting| setting.is_local) {
                git = git.set(
                    key,
                    all()
                        .rfind(|setting| !setting.is_local)
                        .map_or(usual, |setting| &setting.value),
                );
            }
        }
        Ok(git)
    }

    /// How many commits that `tip` has and `known` lacks are unsigned, though the caller's git signs.
    pub fn unsigned_commits(&self, tip: &str, known: &str) -> Result<usize> {
        if !self.signs()? {
            return Ok(0);
        }
        // The lines of a message are indented.
        let text = self
            .git()
            .words("rev-list --pretty=raw")
            .args([tip, &format!("^{known}"), "--"])
            .text()?;
        Ok(format!("\n{text}")
            .split("\ncommit ")
            .skip(1)
            .filter(|commit| !commit.contains("\ngpgsig"))
            .count())
    }
}
