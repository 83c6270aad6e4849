//! What must be readable for the programs on the caller's `PATH` to run.
//!
//! A directory on `PATH` does not make its parent readable: many tools keep their token beside
//! their `bin`. Only the layouts known here do.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

/// Version managers, whose shims read settings and installations all over their directory.
const MANAGERS: &[&str] = &[
    ".asdf",
    ".bun",
    ".deno",
    ".fnm",
    ".ghcup",
    ".goenv",
    ".jenv",
    ".juliaup",
    ".linuxbrew",
    ".nodenv",
    ".nvm",
    ".opam",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".rvm",
    ".sdkman",
    ".volta",
    "share/fnm",
    "share/mise",
    "share/pnpm",
];
/// Variables that move such a directory.
pub const ROOTS: &[&str] = &[
    "ASDF_DATA_DIR",
    "ASDF_DIR",
    "DOTNET_ROOT",
    "GOROOT",
    "JAVA_HOME",
    "MISE_DATA_DIR",
    "NVM_DIR",
    "PYENV_ROOT",
    "RBENV_ROOT",
    "RUSTUP_HOME",
    "SDKMAN_DIR",
    "VOLTA_HOME",
];
/// Any of these beside `bin` marks one whole installation: a virtualenv, conda, Go or Java.
const WHOLE: &[&str] = &["pyvenv.cfg", "conda-meta", "pkg/tool", "conf/security"];
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "share"];
/// What cargo downloads and writes; the attempt has its own.
const CARGO_STATE: &[&str] = &["registry", "git", "credentials", "credentials.toml"];

struct Search<F> {
    found: BTreeSet<PathBuf>,
    is_untrusted: F,
}

pub fn find(
    variables: &BTreeMap<OsString, OsString>,
    program: &OsStr,
    is_untrusted: impl Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    let mut search = Search {
        found: BTreeSet::new(),
        is_untrusted,
    };
    let variable = |name: &str| variables.get(OsStr::new(name));
    for directory in variable("PATH").into_iter().flat_map(std::env::split_paths) {
        if search.is_candidate(&directory) {
            search.directory(&directory);
            search.links_in(&directory);
        } else if directory.starts_with("/usr/local") {
            search.links_in(&directory);
        }
    }
    for root in ROOTS
        .iter()
        .filter_map(|name| variable(name))
        .map(PathBuf::from)
    {
        search
            .found
            .extend(search.is_candidate(&root).then_some(root));
    }
    if search.is_candidate(program.as_ref()) && Path::new(program).is_file() {
        search.found.insert(program.into());
        search.program(program.as_ref());
    }
    search.found.into_iter().collect()
}

impl<F: Fn(&Path) -> bool> Search<F> {
    fn is_candidate(&self, path: &Path) -> bool {
        let in_system = ["/usr", "/bin", "/sbin"]
            .iter()
            .any(|system| path.starts_with(system));
        path.is_absolute() && !in_system && path.exists() && !(self.is_untrusted)(path)
    }

    fn directory(&mut self, directory: &Path) {
        if !self.found.insert(directory.to_owned()) {
            return;
        }
        let is_root = |path: &&Path| {
            path.ends_with("node_modules") || MANAGERS.iter().any(|name| path.ends_with(name))
        };
        if let Some(root) = directory.ancestors().filter(is_root).last() {
            self.found.insert(root.to_owned());
            if root.ends_with(".asdf") || root.ends_with("mise") {
                self.found.extend(global_versions());
            }
            return;
        }
        let Some(prefix) = directory.parent().filter(|_| directory.ends_with("bin")) else {
            return;
        };
        if prefix.ends_with(".cargo") {
            self.cargo(prefix);
        } else if WHOLE.iter().any(|mark| prefix.join(mark).exists()) {
            self.found.insert(prefix.to_owned());
        } else {
            // ~/.local/share is every application's data, keyrings included.
            let is_personal =
                prefix.ends_with(".local") || Some(prefix) == super::caller_home().as_deref();
            let beside = BESIDE_BIN
                .iter()
                .filter(|name| !(is_personal && **name == "share"));
            self.found.extend(
                beside
                    .map(|name| prefix.join(name))
                    .filter(|path| path.exists()),
            );
        }
    }

    fn cargo(&mut self, home: &Path) {
        let holds_token =
            |path: &Path| fs::read_to_string(path).is_ok_and(|text| text.contains("token"));
        for entry in fs::read_dir(home).into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            let is_state = name.as_encoded_bytes().starts_with(b".")
                || CARGO_STATE.iter().any(|state| name == *state);
            if !is_state && !holds_token(&path) {
                self.found.insert(path);
            }
        }
        self.found
            .extend(Some(home.with_file_name(".rustup")).filter(|path| path.exists()));
    }

    /// Installers put a link on `PATH`, and the program elsewhere.
    fn links_in(&mut self, directory: &Path) {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let leads_away = fs::read_link(link.path()).is_ok_and(|to| to.components().count() > 1);
            if leads_away {
                self.program(&link.path());
            }
        }
    }

    fn program(&mut self, path: &Path) {
        let Some(real) = path.canonicalize().ok().filter(|real| real.is_file()) else {
            return;
        };
        if !self.is_candidate(&real) || real.ancestors().any(|above| self.found.contains(above)) {
            return;
        }
        match real.parent() {
            Some(parent)
                if parent.ends_with("bin") || parent.iter().any(|part| part == "node_modules") =>
            {
                self.directory(parent);
                // A virtualenv's interpreter is a link again.
                self.links_in(parent);
            }
            _ => drop(self.found.insert(real)),
        }
        // For the links in between.
        self.found.insert(path.to_owned());
    }
}

/// Where asdf and mise keep the default versions. mise's file can also set variables, keys too.
fn global_versions() -> Vec<PathBuf> {
    let files = super::caller_home().into_iter();
    let files = files.flat_map(|home| {
        [".tool-versions", ".config/mise/config.toml"].map(|name| home.join(name))
    });
    files
        .filter(|path| fs::read_to_string(path).is_ok_and(|text| !text.contains("[env")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toolchains_are_found_and_the_tokens_beside_them_are_not() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for file in [
            ".cargo/bin/cargo",
            ".cargo/config.toml",
            ".cargo/credentials.toml",
            ".rustup/settings.toml",
            ".nvm/versions/node/v20/bin/node",
            ".deploy/bin/deploy",
            ".deploy/config.yml",
            ".local/bin/tool",
            ".local/share/keyrings/login",
            ".local/share/agent/1.0",
            "repo/bin/x",
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
        }
        std::os::unix::fs::symlink("../share/agent/1.0", root.join(".local/bin/agent")).unwrap();
        let path = [
            ".cargo/bin",
            ".nvm/versions/node/v20/bin",
            ".deploy/bin",
            ".local/bin",
            "repo/bin",
        ];
        let path = std::env::join_paths(path.map(|directory| root.join(directory))).unwrap();

        let found = find(&[("PATH".into(), path)].into(), "sh".as_ref(), |p| {
            p.starts_with(root.join("repo"))
        });
        let readable = |file: &str| {
            found
                .iter()
                .any(|allowed| root.join(file).starts_with(allowed))
        };
        for file in [
            ".cargo/config.toml",
            ".rustup/settings.toml",
            ".nvm/alias",
            ".deploy/bin/deploy",
            ".local/share/agent/1.0",
        ] {
            assert!(readable(file), "{file}");
        }
        for file in [
            ".cargo/credentials.toml",
            ".deploy/config.yml",
            ".local/share/keyrings/login",
            "repo/bin/x",
        ] {
            assert!(!readable(file), "{file}");
        }
    }
}
