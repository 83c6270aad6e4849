//! What must be readable for the programs on the caller's `PATH` to run.
//!
//! A directory on `PATH` does not make its parent readable: many tools keep their token beside
//! their `bin`. Only the layouts known here do.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::layout::caller_home;
use crate::profiles::{self, Profile};

const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "share"];

#[derive(Default)]
pub struct Found {
    pub readable: BTreeSet<PathBuf>,
    /// The whole installations among them, each with a profile whose mark it has.
    pub marked: Vec<(PathBuf, &'static Profile)>,
}

struct Search<'a, F> {
    found: BTreeSet<PathBuf>,
    marked: Vec<(PathBuf, &'static Profile)>,
    profiled: &'a [PathBuf],
    is_untrusted: F,
}

/// In the `profiled` directories, profiles have decided what lies beside a program.
pub fn find(
    path: &[PathBuf],
    program: &Path,
    profiled: &[PathBuf],
    is_untrusted: impl Fn(&Path) -> bool,
) -> Found {
    let mut search = Search {
        found: BTreeSet::new(),
        marked: Vec::new(),
        profiled,
        is_untrusted,
    };
    for directory in path {
        if search.is_candidate(directory) {
            search.directory(directory);
            search.links_in(directory);
        } else if directory.starts_with("/usr/local") {
            search.links_in(directory);
        }
    }
    if search.is_candidate(program) && program.is_file() {
        search.found.insert(program.into());
        search.program(program);
    }
    Found {
        readable: search.found,
        marked: search.marked,
    }
}

impl<F: Fn(&Path) -> bool> Search<'_, F> {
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
        let modules = directory
            .ancestors()
            .filter(|path| path.ends_with("node_modules"));
        self.found.extend(modules.last().map(Path::to_owned));
        let Some(prefix) = directory.parent().filter(|_| directory.ends_with("bin")) else {
            return;
        };
        // ~/.local/share is every application's data, keyrings included.
        let is_personal = prefix.ends_with(".local") || Some(prefix) == caller_home().as_deref();
        let is_marked =
            |profile: &&Profile| profile.marks.iter().any(|mark| prefix.join(mark).exists());
        let marked = Vec::from_iter(profiles::all().filter(is_marked));
        self.marked
            .extend(marked.iter().map(|profile| (prefix.to_owned(), *profile)));
        if self.profiled.iter().any(|root| root == prefix) {
            return;
        }
        if !marked.is_empty() && !is_personal && !prefix.join(".git").exists() {
            self.found.insert(prefix.to_owned());
            return;
        }
        let beside = BESIDE_BIN
            .iter()
            .filter(|name| !(is_personal && **name == "share"));
        self.found.extend(
            beside
                .map(|name| prefix.join(name))
                .filter(|path| path.exists()),
        );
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
        // A link with an innocent name may lead to a key.
        let is_program = real
            .metadata()
            .is_ok_and(|found| found.permissions().mode() & 0o111 != 0);
        if !is_program
            || !self.is_candidate(&real)
            || real.ancestors().any(|above| self.found.contains(above))
        {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toolchains_are_found_and_the_tokens_beside_them_are_not() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for file in [
            "env/bin/python",
            "env/pyvenv.cfg",
            ".deploy/bin/deploy",
            ".deploy/config.yml",
            ".local/bin/tool",
            ".local/share/keyrings/login",
            ".local/share/agent/1.0",
            "repo/bin/x",
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
            fs::set_permissions(root.join(file), fs::Permissions::from_mode(0o700)).unwrap();
        }
        std::os::unix::fs::symlink("../share/agent/1.0", root.join(".local/bin/agent")).unwrap();
        let path = ["env/bin", ".deploy/bin", ".local/bin", "repo/bin"];
        let path = path.map(|directory| root.join(directory));

        let found = find(&path, "sh".as_ref(), &[], |p| {
            p.starts_with(root.join("repo"))
        });
        let readable = |file: &str| {
            found
                .readable
                .iter()
                .any(|allowed| root.join(file).starts_with(allowed))
        };
        for file in [
            "env/pyvenv.cfg",
            ".deploy/bin/deploy",
            ".local/share/agent/1.0",
        ] {
            assert!(readable(file), "{file}");
        }
        for file in [
            ".deploy/config.yml",
            ".local/share/keyrings/login",
            "repo/bin/x",
        ] {
            assert!(!readable(file), "{file}");
        }
    }
}
