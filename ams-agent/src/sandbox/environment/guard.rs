//! What no attempt may change, whatever directory it is started in.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use derive_more::Display;

use super::layout::caller_home;
use crate::policy::{Effective, Policy};
use crate::sandbox::confine::Abi;
use crate::sandbox::confine::access::{Access, Right, SCRATCH, is_scratch};
use crate::sandbox::dirs::Dirs;
use crate::store::layout::StateDir;
use crate::util::links::{resolve, way_to};

#[derive(Clone, Copy, Display, PartialEq)]
enum Protected {
    #[display("your home directory")]
    Home,
    #[display("ams's state directory")]
    State,
    #[display("the policy")]
    Policy,
    #[display("the policy's presets")]
    Presets,
    #[display("the policy that --policy names")]
    NamedPolicy,
    #[display("a preset of the policy")]
    Preset,
    #[display("a secret that the policy names")]
    Secret,
    #[display("the real repository")]
    Repository,
    #[display("other programs' sockets")]
    Sockets,
}

pub struct Guard {
    /// Each real path, and what it is. The home directory comes first.
    protected: Vec<(PathBuf, Protected)>,
    /// The real path of a policy that only `--policy` names, and of the directory for its presets.
    named: Option<[PathBuf; 2]>,
    hidden: Vec<PathBuf>,
    state: PathBuf,
    /// Where a repository or an attempt decides what the files are.
    untrusted: Vec<PathBuf>,
    is_tenant: bool,
}

impl Guard {
    pub fn new(policy: &Effective, state: &StateDir, dirs: &Dirs) -> Self {
        let mut protected = Vec::new();
        let mut protect =
            |path: &Path, what| protected.extend(way_to(path).map(|path| (path, what)));
        caller_home().inspect(|home| protect(home, Protected::Home));
        protect(state.root(), Protected::State);
        // Also where there is none yet: the next run would obey one that was put there.
        for path in Policy::locations() {
            protect(&path, Protected::Policy);
            protect(&Policy::presets_beside(&path), Protected::Presets);
        }
        let named = policy
            .source
            .as_ref()
            .map(|path| [path.clone(), Policy::presets_beside(path)]);
        named
            .iter()
            .flatten()
            .for_each(|path| protect(path, Protected::NamedPolicy));
        for path in &policy.known_presets.files {
            protect(path, Protected::Preset);
        }
        for path in &policy.secret_files {
            protect(path, Protected::Secret);
        }
        dirs.real_repository()
            .inspect(|path| protect(path, Protected::Repository));
        let untrusted = dirs
            .writable
            .iter()
            .chain(&policy.files.write)
            .map(PathBuf::as_path)
            .chain(dirs.real_repository());
        let hidden = policy
            .secret_files
            .iter()
            .chain(&policy.server.workspace_root)
            .cloned();
        let holds_home = |path: &PathBuf| {
            protected
                .iter()
                .any(|(p, what)| *what == Protected::Home && p.starts_with(path))
        };
        Self {
            untrusted: untrusted
                .map(real)
                .filter(|path| !holds_home(path))
                .collect(),
            protected,
            named: named.map(|paths| paths.map(|path| real(&path))),
            hidden: hidden.chain([state.root().to_owned()]).collect(),
            state: real(state.root()),
            is_tenant: policy.tenant.is_some(),
        }
    }

    pub fn hidden(&self) -> &[PathBuf] {
        &self.hidden
    }

    pub fn is_hidden(&self, path: &Path) -> bool {
        self.hidden
            .iter()
            .any(|hidden| path.starts_with(real(hidden)))
    }

    pub fn holds_protected(&self, path: &Path) -> bool {
        self.held_by(path).is_some()
    }

    pub fn shareable_scratch(&self) -> Vec<&'static str> {
        // Other tenants' temporary files are there.
        let shareable = |path: &&str| !self.is_tenant && self.held_by(path.as_ref()).is_none();
        SCRATCH.into_iter().filter(shareable).collect()
    }

    pub fn holds_home(&self, path: &Path) -> bool {
        self.held_by(path) == Some(Protected::Home) || path.parent().is_none()
    }

    /// A link there could point at anything, so nothing is allowed on its word.
    pub fn is_untrusted(&self, path: &Path) -> bool {
        let within = |path: PathBuf| self.untrusted.iter().any(|root| path.starts_with(root));
        within(path.to_owned()) || way_to(path).any(within)
    }

    /// Whether a repository or an attempt could have chosen where `path` leads.
    pub fn is_redirected(&self, path: &Path) -> bool {
        let links = resolve(path).into_iter().flat_map(|found| found.links);
        links
            .into_iter()
            .any(|(at, _)| self.untrusted.iter().any(|root| at.starts_with(root)))
    }

    /// Allows less, and says why, if `path` holds something protected. `own` are the attempt's own
    /// directories, which may lie in the state directory.
    pub fn add_writable(
        &self,
        access: &mut Access,
        path: &Path,
        own: &[PathBuf],
    ) -> Option<String> {
        let in_state = real(path).starts_with(&self.state) && !own.iter().any(|own| own == path);
        if !in_state
            && own.iter().any(|own| own == path)
            && access.backing.is_some()
            && let Some(pinned) = self.pinned_in(&real(path))
        {
            access.add(path, Right::Write);
            pinned
                .iter()
                .for_each(|inner| access.pin(&real(path), inner));
            return None;
        }
        // Before ABI 9, a socket that can be seen can be reached.
        let has_sockets = own.iter().any(|own| own == path)
            && is_scratch(path)
            && Abi::current() < Abi::SOCKET_PATHS;
        let reason = match self
            .held_by(path)
            .or(has_sockets.then_some(Protected::Sockets))
        {
            Some(what) => format!("it holds {what}"),
            None if in_state => {
                return Some(format!(
                    "{} is closed to the attempt: it is in ams's state directory",
                    path.display()
                ));
            }
            None => {
                access.add(path, Right::Write);
                return None;
            }
        };
        let mut but = "";
        if has_sockets || self.holds_home(path) {
            // Keys and other projects lie in its directories and dot files.
            access.add(path, Right::Enter);
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            let plain = entries.filter(|entry| {
                entry.file_type().is_ok_and(|kind| kind.is_file())
                    && !entry.file_name().as_encoded_bytes().starts_with(b".")
            });
            plain
                .take(256)
                .for_each(|entry| access.add(entry.path(), Right::Read));
            but = ", and can read only its plain files";
        } else {
            access.add(path, Right::Read);
        }
        Some(format!(
            "the attempt cannot write to {}{but}: {reason}. Move that, or work in another directory",
            path.display()
        ))
    }

    /// All that `directory` holds of a policy that lies in it, if mounts can keep that as it is and nothing else is in the way.
    fn pinned_in(&self, directory: &Path) -> Option<BTreeSet<&Path>> {
        let [_, presets] = self
            .named
            .as_ref()
            .filter(|[file, _]| file.starts_with(directory) && !is_scratch(directory))?;
        let can_pin = |path: &Path| match path.symlink_metadata() {
            // A link can be replaced, and a second name written through.
            Ok(found) => found.is_dir() || found.is_file() && found.nlink() == 1,
            Err(_) => path == presets,
        };
        let held = self
            .protected
            .iter()
            .filter(|(path, _)| path.starts_with(directory));
        held.map(|(path, what)| {
            let is_policys = matches!(
                what,
                Protected::NamedPolicy | Protected::Preset | Protected::Secret
            );
            (is_policys && path != directory && can_pin(path)).then_some(&**path)
        })
        .collect()
    }

    fn held_by(&self, directory: &Path) -> Option<Protected> {
        let directory = real(directory);
        let held = self
            .protected
            .iter()
            .find(|(path, _)| path.starts_with(&directory));
        held.map(|(_, what)| *what)
    }
}

/// The real path, also of something that does not exist yet.
fn real(path: &Path) -> PathBuf {
    way_to(path).last().unwrap_or_else(|| path.to_owned())
}
