//! Which files the attempt gets.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::util::links::{Resolved, resolve};

/// The system, as far as programs need it. Not `/var` as a whole, nor `/run`: those hold other
/// services' data and sockets.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/sys",
    "/nix/store",
    "/gnu/store",
    "/snap",
    "/run/current-system",
    "/var/cache/apt",
    "/var/cache/fontconfig",
    "/var/lib/apt",
    "/var/lib/dpkg",
    "/var/lib/rpm",
    "/var/lib/ca-certificates",
    // Often links into /run.
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/localtime",
];

/// Secrets in the system's directories, which uid 0 could read even without capabilities.
const SYSTEM_SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/security/opasswd",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/letsencrypt",
    "/etc/krb5.keytab",
    "/etc/wireguard",
    "/etc/NetworkManager/system-connections",
    "/etc/credstore",
    "/etc/kubernetes",
    "/etc/rancher",
    "/etc/ams",
];

/// Private to the attempt where possible: ssh-agent, tmux and X11 keep their sockets in the real ones.
pub const SCRATCH: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

pub fn is_scratch(path: &Path) -> bool {
    SCRATCH.iter().any(|scratch| path == Path::new(scratch))
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Right {
    /// Not even under a directory that is allowed. Something deeper may be allowed again.
    Hidden,
    /// A directory that exists and is empty but for what is allowed in it.
    Enter,
    Read,
    /// A unix socket of the host, or a directory of them.
    Connect,
    Write,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub right: Right,
    pub is_directory: bool,
    /// What stands in for the real path in a view.
    pub source: Option<PathBuf>,
    /// Whether it has a mount of its own, which cannot be renamed, and this right whatever lies above.
    pub is_pinned: bool,
}

/// What backs [`SCRATCH`] in a view.
#[derive(Clone, Debug)]
pub enum Backing {
    /// Directories for /tmp and /var/tmp.
    Disk([PathBuf; 2]),
    /// So many bytes for all three together.
    Memory(u64),
}

#[derive(Clone, Debug, Default)]
pub struct Access {
    /// By real path; parents come first.
    pub(super) rights: BTreeMap<PathBuf, Entry>,
    /// The symbolic links on the way to those paths, and what each says.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    /// Of [`SCRATCH`], those that may be shared if private ones cannot be had.
    pub shared_scratch: Vec<&'static str>,
    pub backing: Option<Backing>,
    /// The policy's opt-out for kernels that cannot tell one unix socket from another.
    pub any_unix_socket: bool,
}

impl Access {
    pub fn system() -> Self {
        let mut access = Self::default();
        for path in SYSTEM {
            access.add(path, Right::Read);
        }
        for path in SYSTEM_SECRETS {
            if rustix::fs::access(*path, rustix::fs::Access::READ_OK).is_ok() {
                access.add(path, Right::Hidden);
            }
        }
        access
    }

    /// Does nothing for a path that does not exist. For one path, hiding beats any other right,
    /// and otherwise the widest stands.
    pub fn add(&mut self, path: impl AsRef<Path>, right: Right) {
        let path = path.as_ref();
        let Some((metadata, found)) = fs::metadata(path)
            .ok()
            .and_then(|m| Some((m, resolve(path)?)))
        else {
            return;
        };
        if found.path.parent().is_none() {
            // The root is the view's own, so its entries stand in for it.
            let entries = fs::read_dir("/").into_iter().flatten().flatten();
            let entries = entries.filter(|e| !["dev", "proc"].iter().any(|n| e.file_name() == *n));
            for entry in entries.filter(|_| right >= Right::Read) {
                if !entry
                    .path()
                    .canonicalize()
                    .is_ok_and(|real| real == found.path)
                {
                    self.add(entry.path(), right);
                }
            }
            return;
        }
        if right != Right::Hidden {
            self.links.extend(found.links);
        }
        let held = self.rights.entry(found.path).or_insert(Entry {
            right,
            is_directory: metadata.is_dir(),
            source: None,
            is_pinned: false,
        });
        let is_settled = held.right == Right::Hidden || held.source.is_some() || held.is_pinned;
        if !is_settled && (right == Right::Hidden || right > held.right) {
            held.right = right;
        }
    }

    /// Keeps the real `path` as it is, though the attempt can write `top`. That takes a view. A missing
    /// one becomes an empty directory.
    pub fn pin(&mut self, top: &Path, path: &Path) {
        let between = path.ancestors().skip(1).take_while(|above| *above != top);
        let right = if path.exists() {
            Right::Read
        } else {
            Right::Hidden
        };
        for (path, right) in between
            .map(|above| (above, Right::Write))
            .chain([(path, right)])
        {
            let is_within_pinned = path
                .ancestors()
                .filter_map(|above| self.rights.get(above))
                .any(|entry| entry.is_pinned && entry.right < Right::Write);
            let entry = Entry {
                right,
                is_directory: !path.is_file(),
                source: None,
                is_pinned: true,
            };
            if !is_within_pinned
                && self
                    .rights
                    .get(path)
                    .is_none_or(|held| held.right != Right::Hidden)
            {
                self.rights.insert(path.to_owned(), entry);
            }
        }
    }

    /// Keeps the links on the way to `path`, which open nothing by themselves.
    pub fn add_links(&mut self, path: &Path) {
        let found = resolve(path).into_iter();
        self.links.extend(found.flat_map(|found| found.links));
    }

    /// What the attempt may do with the real file at `path`, a real path.
    pub fn right_to(&self, path: &Path) -> Right {
        let own = self.rights.get(path);
        let inherited = self.inherited(path).unwrap_or(Right::Hidden);
        match own {
            Some(own) if own.right == Right::Hidden || own.source.is_some() => Right::Hidden,
            Some(own) if own.is_pinned => own.right,
            Some(own) => own.right.max(inherited),
            None => inherited,
        }
    }

    /// The right that `path`, a real path, has from the nearest directory above it that has one.
    pub(super) fn inherited(&self, path: &Path) -> Option<Right> {
        let above = path.ancestors().skip(1);
        let above = above.filter_map(|path| self.rights.get(path));
        // Nothing real lies beneath a stand-in.
        let real = |entry: &Entry| entry.source.as_ref().map_or(entry.right, |_| Right::Hidden);
        above.map(real).find(|right| *right != Right::Enter)
    }

    /// Each entry that changes anything.
    pub(super) fn needed(&self) -> impl Iterator<Item = (&Path, &Entry)> {
        self.rights.iter().filter_map(|(path, entry)| {
            let inherited = self.inherited(path).unwrap_or(Right::Hidden);
            let needed = match entry.right {
                _ if entry.source.is_some() || entry.is_pinned => true,
                Right::Hidden => inherited != Right::Hidden,
                Right::Enter => inherited == Right::Hidden,
                right => right > inherited,
            };
            needed.then_some((path.as_path(), entry))
        })
    }

    /// Whether the real directory stands in the view, in place of an empty one.
    pub(super) fn replaces(&self, path: &Path) -> bool {
        let mut above = path.ancestors().filter_map(|path| self.rights.get(path));
        above.any(|entry| entry.right >= Right::Read)
    }

    /// For a home or a checkout that is readable only because it lies in `/usr` or `/opt`.
    pub fn hide_from_system(&mut self, path: &Path) {
        let Some(Resolved { path, .. }) = resolve(path) else {
            return;
        };
        if is_in_usr_or_opt(&path)
            && !is_the_systems(&path)
            && self.inherited(&path) == Some(Right::Read)
        {
            // Enter, for a caller who starts there, says no more than this.
            if self
                .rights
                .get(&path)
                .is_none_or(|entry| entry.right == Right::Enter)
            {
                self.add(path, Right::Hidden);
            }
        }
    }

    /// Whether a view has the attempt's own /tmp, and neither the real one nor a cover.
    pub fn has_own_tmp(&self) -> bool {
        self.backing.is_some() && !self.rights.contains_key(Path::new("/tmp"))
    }

    pub fn lists_sockets(&self) -> bool {
        self.rights
            .values()
            .any(|entry| entry.right == Right::Connect)
    }
}

fn is_in_usr_or_opt(path: &Path) -> bool {
    path.starts_with("/usr") || path.starts_with("/opt")
}

/// Whether programs need the real directory at `path`, though it may be a home or a checkout.
pub fn is_the_systems(path: &Path) -> bool {
    let mut needed = SYSTEM.iter().chain(&SCRATCH).chain(&["/dev", "/proc"]);
    // The homes of system accounts.
    let usual = ["bin", "sbin", "lib", "local", "share", "games"];
    needed.any(|needed| Path::new(needed).starts_with(path))
        || is_in_usr_or_opt(path) && usual.iter().any(|name| path.ends_with(name))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_and_only_rights_that_matter_remain() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("real/secret/open")).unwrap();
        fs::create_dir_all(root.join("real/plain")).unwrap();
        fs::create_dir_all(root.join("elsewhere")).unwrap();
        symlink("elsewhere/../real", root.join("link")).unwrap();
        symlink("nowhere", root.join("dangling")).unwrap();

        let mut access = Access::default();
        for (path, right) in [
            ("link", Right::Read),
            ("link/plain", Right::Read),
            ("link/secret", Right::Hidden),
            ("link/secret", Right::Write),
            ("link/secret/open", Right::Write),
            ("elsewhere", Right::Hidden),
            ("dangling", Right::Read),
        ] {
            access.add(root.join(path), right);
        }
        let needed = access.needed();
        let needed = needed.map(|(path, entry)| (path.strip_prefix(&root).unwrap(), entry.right));
        assert_eq!(
            needed.collect::<Vec<_>>(),
            [
                (Path::new("real"), Right::Read),
                (Path::new("real/secret"), Right::Hidden),
                (Path::new("real/secret/open"), Right::Write),
            ]
        );
        assert_eq!(
            access.links.keys().collect::<Vec<_>>(),
            [&root.join("link")]
        );
    }
}
