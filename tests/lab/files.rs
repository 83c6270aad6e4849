//! The scratch directory. Its paths are the same inside the lab and outside.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Lab;

/// Another test's fork may hold the file open until its exec, and to run it meanwhile would fail with
/// ETXTBSY. That fork holds the lock too, so the second one waits for it.
fn write_program(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.lock()?;
    file.write_all(content)?;
    file.set_permissions(fs::Permissions::from_mode(0o755))?;
    drop(file);
    File::open(path)?.lock_shared()
}

impl Lab {
    /// A path in the scratch directory; an absolute one stays as it is. `tmp` is the lab's `/tmp`.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    pub fn home(&self) -> PathBuf {
        self.path("home")
    }

    /// `AMS_STATE_DIR`, which ams makes on first use.
    pub fn state(&self) -> PathBuf {
        self.path("home/.local/state/ams")
    }

    /// Where commands start: an empty directory, until [`Lab::repo`] makes it a repository.
    pub fn work(&self) -> PathBuf {
        self.path("work")
    }

    /// Makes a directory and its parents, for the caller.
    pub fn mkdir(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.path(path);
        if !path.is_dir() {
            self.mkdir(path.parent().unwrap());
            fs::create_dir_all(&path).unwrap();
            chown(&path, Some(self.owner), Some(self.owner)).unwrap();
        }
        path
    }

    /// Writes a file, for the caller. One that starts with `#!` is executable.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let (path, content) = (self.path(path), content.as_ref());
        assert!(
            path.starts_with(&self.root),
            "{} is not the lab's",
            path.display()
        );
        self.mkdir(path.parent().unwrap());
        match content.starts_with(b"#!") {
            true => write_program(&path, content).unwrap(),
            false => fs::write(&path, content).unwrap(),
        }
        chown(&path, Some(self.owner), Some(self.owner)).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        match fs::read(&path) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => panic!("{}: {error}", path.display()),
        }
    }

    #[track_caller]
    pub fn read_json(&self, path: impl AsRef<Path>) -> Value {
        let text = self.read(path);
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
    }

    /// Writes the operator's policy where ams looks for it by default.
    pub fn policy(&self, yaml: &str) -> PathBuf {
        self.write("home/.config/ams/policy.yaml", yaml)
    }

    /// Makes [`Lab::work`] a repository on `main`, with `README.md` in its one commit.
    pub fn repo(&self) -> PathBuf {
        let made = self.repository.get_or_init(|| {
            self.git(["init", "-q"]);
            self.commit(&[("README.md", "hello\n")]);
            self.work()
        });
        made.clone()
    }

    /// Writes files in the repository and commits all changes. Returns the commit's id.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (name, content) in files {
            self.write(self.work().join(name), content);
        }
        let script = "git add -A && git commit -q --allow-empty -m change && git rev-parse HEAD";
        self.sh(script).run().ok().text()
    }

    /// Runs git in [`Lab::work`], which must succeed, and returns its trimmed output.
    #[track_caller]
    pub fn git<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> String {
        self.cmd("git").args(arguments).run().ok().text()
    }
}
