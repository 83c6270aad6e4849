//! Sending a commit to the origin, with the caller's credentials.

use super::git::{Git, text};
use super::{Repository, Result, WorkspaceError, lfs};

impl Repository {
    fn pusher(&self) -> Result<Git> {
        let names_program = |name: &str| {
            ["core.sshcommand", "core.askpass"].contains(&name)
                || name.starts_with("credential.") && name.ends_with(".helper")
        };
        Ok(self.git_with_helpers(names_program)?.interruptible())
    }

    /// Everywhere that a push to the origin would go, after git's rewriting.
    pub fn push_urls(&self) -> Result<Vec<String>> {
        match self.origin_url() {
            Some(_) => self
                .git()
                .words("remote get-url --push --all origin")
                .lines(),
            None => Ok(Vec::new()),
        }
    }

    /// As the settings have it, without asking git.
    pub fn push_url(&self) -> Option<&str> {
        self.setting("remote.origin.pushurl").or(self.origin_url())
    }

    pub fn is_branch_name(&self, name: &str) -> Result<bool> {
        let check = self
            .git()
            .args(["check-ref-format", &format!("refs/heads/{name}")]);
        Ok(!name.starts_with('-') && name != "HEAD" && check.text_if_any()?.is_some())
    }

    /// Never by force, and nothing but this branch.
    pub fn push(&self, commit: &str, branch: &str) -> Result<()> {
        let git = || {
            let mut git = self.pusher()?.set("remote.origin.mirror", "false");
            // Git takes such a path to start at the work tree.
            for url in self
                .push_urls()?
                .iter()
                .filter(|url| !url.contains(':') && !url.starts_with(['/', '~']))
            {
                git = git.set(
                    format!("url.{}.insteadOf", self.root().join(url).display()),
                    url,
                );
            }
            Ok(git)
        };
        // Its hook would do this, and hooks are off.
        if lfs::is_used(self) && lfs::store(self).is_dir() {
            git()?.args(["lfs", "push", "origin", commit]).run()?;
        }
        let push = git()?.words("push --porcelain --no-verify --no-follow-tags --recurse-submodules=no --receive-pack=git-receive-pack origin");
        let output = push
            .args([format!("{commit}:refs/heads/{branch}")])
            .output(&[0, 1])?;
        let said = text(&output.stdout);
        let verdicts = said
            .lines()
            .filter(|line| line.starts_with('!'))
            .filter_map(|line| line.rsplit('\t').next());
        let errors = text(&output.stderr);
        let reasons = errors.lines().filter(|line| {
            !line.starts_with("hint:") && !line.starts_with("error: failed to push")
        });
        match output.status.success() {
            true => Ok(()),
            false => Err(WorkspaceError::Rejected(
                Vec::from_iter(verdicts.chain(reasons).map(str::trim_end).take(20)).join("\n"),
            )),
        }
    }
}
