//! Sending a commit to the origin, with the caller's credentials.

use std::process::Output;

use super::git::{Git, text};
use super::{Repository, Result, WorkspaceError, lfs};

/// The starts of the names of settings that choose a push's programs, its way, or where large files go.
const STEERING: [&str; 13] = [
    "alias.lfs",
    "core.askpass",
    "core.gitproxy",
    "core.sshcommand",
    "credential.",
    "http.",
    "lfs.customtransfer.",
    "lfs.pushurl",
    "lfs.url",
    "remote.origin.lfs",
    "remote.origin.proxy",
    "remote.origin.vcs",
    "ssh.",
];

/// Each with its value.
pub type PushSettings = Vec<(String, String)>;

impl Repository {
    /// The repository's own settings that steer a push. An attempt in place can write them.
    pub fn push_settings(&self) -> PushSettings {
        let steering = self.config.iter().filter(|setting| {
            setting.is_local && STEERING.iter().any(|start| setting.name.starts_with(start))
        });
        steering
            .map(|setting| (setting.name.clone(), setting.value.clone()))
            .collect()
    }

    /// The versions of `.lfsconfig` that a push may obey. It runs outside the work tree.
    pub fn lfs_settings(&self) -> Result<PushSettings> {
        let mut found = Vec::new();
        if self.has_large_files() {
            for name in [":.lfsconfig", "HEAD:.lfsconfig"] {
                let id = self.git().words("rev-parse -q --verify").args([name]);
                found.extend(id.text_if_any()?.map(|id| (".lfsconfig".to_owned(), id)));
            }
        }
        found.dedup();
        Ok(found)
    }

    fn has_large_files(&self) -> bool {
        lfs::is_used(self) && lfs::store(self).is_dir()
    }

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

    /// How many that lead to `commit` are on no branch of the origin, as last fetched. 0 if it never was.
    pub fn unpushed_commits(&self, commit: &str) -> Result<u64> {
        if self.refs_beneath("refs/remotes/origin/")?.is_empty() {
            return Ok(0);
        }
        let list = self.git().args(["rev-list", commit]);
        Ok(list.words("--not --remotes=origin").lines()?.len() as u64)
    }

    pub fn is_branch_name(&self, name: &str) -> Result<bool> {
        let check = self
            .git()
            .args(["check-ref-format", &format!("refs/heads/{name}")]);
        Ok(!name.starts_with('-') && name != "HEAD" && check.text_if_any()?.is_some())
    }

    /// Never by force, and nothing but this branch.
    pub fn push(&self, commit: &str, branch: &str) -> Result<()> {
        let mut relative = self.push_urls()?;
        relative.retain(|url| !url.contains(':') && !url.starts_with(['/', '~']));
        let git = || {
            let mut git = self.pusher()?.set("remote.origin.mirror", "false");
            // Git takes such a path to start at the work tree.
            for url in &relative {
                git = git.set(
                    format!("url.{}.insteadOf", self.root().join(url).display()),
                    url,
                );
            }
            Ok(git)
        };
        let send = |how| {
            let push = git()?.words("push --porcelain --no-verify --no-signed --no-follow-tags --recurse-submodules=no --receive-pack=git-receive-pack");
            let target = format!("{commit}:refs/heads/{branch}");
            verdict(&push.args([how, "origin", &target]).output(&[0, 1])?)
        };
        // Its hook would do this, and hooks are off.
        if self.has_large_files() {
            send("--dry-run")?;
            git()?.args(["lfs", "push", "origin", commit]).run()?;
        }
        send("--no-dry-run")
    }
}

fn verdict(output: &Output) -> Result<()> {
    if output.status.success() {
        return Ok(());
    }
    let (said, errors) = (text(&output.stdout), text(&output.stderr));
    let verdicts = said
        .lines()
        .filter(|line| line.starts_with('!'))
        .filter_map(|line| line.rsplit('\t').next());
    let reasons = errors
        .lines()
        .filter(|line| !line.starts_with("hint:") && !line.starts_with("error: failed to push"));
    Err(WorkspaceError::Rejected(
        Vec::from_iter(verdicts.chain(reasons).map(str::trim_end).take(20)).join("\n"),
    ))
}
