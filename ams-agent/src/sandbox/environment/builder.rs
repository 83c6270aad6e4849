//! An environment while it is being planned. Nothing is written meanwhile.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::guard::Guard;
use super::home::{Home, OWN};
use super::layout::{Layout, caller_home};
use super::passwd;
use super::variables::{self, Variables};
use crate::policy::Effective;
use crate::profiles::{self, Cache};
use crate::sandbox::confine::Weakness::NoPrivateView;
use crate::sandbox::confine::access::{Access, Backing, Right};
use crate::sandbox::confine::stand_in::Has;
use crate::sandbox::dirs::Dirs;
use crate::util::fs::{in_real_directory, resolved};
use crate::workspace::Detour;

/// A listed directory with more entries is mounted whole, over what the workspace has there.
const MAX_JOINED: usize = 256;

pub struct Builder<'a> {
    pub policy: &'a Effective,
    pub dirs: &'a Dirs,
    pub guard: &'a Guard,
    /// The real paths of `files.read` and `files.write`.
    pub listed: Vec<PathBuf>,
    pub layout: Layout,
    pub access: Access,
    pub home: Home,
    pub variables: Variables,
    /// Those of the caller's variables that may be passed.
    pub callers: Vec<(String, OsString)>,
    /// The caller's paths that the scratch home is to have, with their names there.
    pub shown: Vec<(PathBuf, PathBuf)>,
    /// The caches that also stand in for a directory of the caller's.
    pub moved_caches: Vec<(PathBuf, &'static Cache)>,
    pub notices: Vec<String>,
}

impl Builder<'_> {
    pub fn pass(&mut self, patterns: &[impl AsRef<str>]) {
        variables::pass(
            &mut self.variables,
            &self.callers,
            patterns,
            &mut self.notices,
        );
    }

    /// Whether the policy itself gives the attempt the real `path`.
    pub fn is_listed(&self, path: &Path) -> bool {
        !self.listed.is_empty() && {
            let path = resolved(path);
            self.listed.iter().any(|listed| path.starts_with(listed))
        }
    }

    /// Grants `path`, which has the same name in the scratch home if it lies in the caller's.
    pub fn show(&mut self, path: &Path, right: Right) {
        self.access.add(path, right);
        self.name_in_home(path);
    }

    fn name_in_home(&mut self, path: &Path) {
        let name = caller_home().and_then(|home| Some(path.strip_prefix(home).ok()?.to_owned()));
        self.shown.extend(name.map(|name| (name, path.to_owned())));
    }

    /// Whether a view has the `real` path at `name` in the scratch home without a link.
    pub fn is_in_place(&self, name: &Path, real: &Path) -> bool {
        self.layout
            .home_at
            .as_ref()
            .is_some_and(|home| home.join(name) == real)
    }

    /// The attempt's own directories, and what the policy lists.
    pub fn add_files(&mut self) {
        let (files, dirs, guard) = (&self.policy.files, self.dirs, self.guard);
        for path in guard.hidden() {
            self.access.add(path, Right::Hidden);
        }
        let lists = [
            (&files.read, Right::Read),
            (&files.write, Right::Write),
            (&files.unix_sockets, Right::Connect),
        ];
        for (path, right) in lists
            .into_iter()
            .flat_map(|(list, right)| list.iter().map(move |path| (path, right)))
        {
            match right {
                _ if guard.is_redirected(path) => self.notices.push(format!(
                    "{} is not granted: it leads through a link that an attempt could have made. List its target",
                    path.display()
                )),
                Right::Write => {
                    self.notices.extend(guard.add_writable(&mut self.access, path, &dirs.writable));
                    self.name_in_home(path);
                }
                _ => self.show(path, right),
            }
        }
        let moved = dirs
            .copy
            .as_ref()
            .filter(|_| self.layout.workspace_at.is_some());
        for path in dirs
            .writable
            .iter()
            .filter(|path| moved.is_none_or(|copy| copy.tree != **path))
        {
            self.notices
                .extend(guard.add_writable(&mut self.access, path, &dirs.writable));
        }
        if moved.is_none() && dirs.cwd != dirs.home {
            self.access.add(&dirs.cwd, Right::Enter);
        }
        for path in &dirs.readable {
            self.add_readable(path);
        }
    }

    /// Returns the path inside, which for a part of the real checkout takes the detour.
    pub fn add_readable(&mut self, path: &Path) -> PathBuf {
        let detour = self.dirs.copy.as_ref().map(|copy| &copy.detour);
        let Some(detour) =
            detour.filter(|detour| self.layout.has_view && path.starts_with(&detour.root))
        else {
            self.access.add(path, Right::Read);
            return path.to_owned();
        };
        // The workspaces may lie behind a link of the operator's.
        detour
            .link
            .parent()
            .inspect(|slot| self.access.add_links(slot));
        let real = Detour {
            link: in_real_directory(&detour.link),
            ..detour.clone()
        };
        self.access
            .stand_in(&real.to(path), path, Right::Read, path.is_dir());
        detour.to(path)
    }

    pub fn add_scratch(&mut self) -> Result<()> {
        let (access, size) = (&mut self.access, self.policy.limits.tmp_size);
        access.any_unix_socket = self.policy.files.any_unix_socket;
        if self.layout.has_view {
            access.backing = Some(size.map_or_else(
                || Backing::Disk(self.dirs.scratch.each_ref().map(|path| resolved(path))),
                Backing::Memory,
            ));
            return Ok(());
        }
        for (key, is_set) in [
            (
                "files.require_private_view",
                self.policy.files.require_private_view,
            ),
            ("limits.tmp_size", size.is_some()),
        ] {
            ensure!(
                !is_set,
                "{key} is set, and no mount namespace can be had here: {}",
                NoPrivateView.fix()
            );
        }
        access.shared_scratch = self.guard.shareable_scratch();
        Ok(())
    }

    /// Those that the caller trusts.
    pub fn add_certificates(&mut self) {
        let names = [profiles::BUNDLE, profiles::EXTRA]
            .into_iter()
            .flat_map(profiles::trust_variables);
        let names = Vec::from_iter(names.chain(["SSL_CERT_DIR"]));
        self.pass(&names);
        for path in Vec::from_iter(
            names
                .iter()
                .flat_map(|name| variables::paths_in(&self.variables, name)),
        ) {
            if !self.guard.holds_home(&path) && !self.guard.is_redirected(&path) {
                self.show(&path, Right::Read);
            }
        }
    }

    pub fn add_own(&mut self) -> Result<()> {
        let ams = std::env::current_exe().context("cannot find ams's own file")?;
        let (own, ams) = (Path::new(OWN), self.add_readable(&ams));
        self.home.link(&own.join("ams"), &ams);
        let tmp = match self.access.has_own_tmp() {
            true => Path::new("/tmp"),
            false => {
                self.access.add(&self.dirs.tmp, Right::Write);
                &self.dirs.tmp
            }
        };
        variables::add_own(
            &mut self.variables,
            self.policy,
            self.dirs,
            &self.layout,
            tmp,
        );
        // The caller may reach the checkout through a link, and a virtualenv keeps that spelling.
        for path in variables::PLACES
            .iter()
            .flat_map(|name| variables::paths_in(&self.variables, name))
        {
            if self.guard.is_untrusted(&path) && !self.guard.is_redirected(&path) {
                self.access.add_links(&path);
            }
        }
        for name in [".profile", ".zprofile"].map(Path::new) {
            if self.shown.iter().all(|(shown, _)| shown != name)
                && self.home.has(name) == Has::Nothing
            {
                self.home
                    .write(name, variables::restoring_path(&self.variables));
            }
        }
        if let Some(text) = self
            .layout
            .has_view
            .then(|| passwd::with_home(&self.layout.home))
            .flatten()
        {
            self.home.write(own.join("passwd"), text);
            let (at, source) = (
                resolved("/etc/passwd".as_ref()),
                self.dirs.home.join(own).join("passwd"),
            );
            self.access.stand_in(&at, &source, Right::Read, false);
        }
        Ok(())
    }

    /// Comes last, when all that the scratch home holds of its own is known.
    pub fn add_stand_ins(&mut self) {
        let dirs = self.dirs;
        for path in caller_home()
            .as_deref()
            .into_iter()
            .chain(dirs.real_repository())
        {
            self.access.hide_from_system(path);
        }
        self.shown.sort();
        for (name, path) in std::mem::take(&mut self.shown) {
            // One in place is mounted. A link that the caller has there is copied into the view.
            let real = in_real_directory(&path);
            if path.symlink_metadata().is_ok()
                && (!self.is_in_place(&name, &real)
                    || real.is_symlink() && self.home.has(&name) == Has::Directory)
            {
                self.home.link(&name, &resolved(&path));
            }
        }
        match &self.layout.home_at {
            Some(home) => {
                if self.access.right_to(home) == Right::Read {
                    self.access.add(home, Right::Read);
                }
                self.access.add_links(&self.layout.home);
                self.access.make_room(home, |name| self.home.has(name));
                self.access.stand_in(home, &dirs.home, Right::Write, true);
            }
            None => [&dirs.home, &dirs.cache]
                .iter()
                .for_each(|path| self.access.add(path, Right::Write)),
        }
        if let Some((root, copy)) = self.layout.workspace_at.as_ref().zip(dirs.copy.as_ref()) {
            self.access
                .make_room(root, |name| match copy.tree.join(name).symlink_metadata() {
                    _ if name.file_name().is_none() || name.starts_with(".git") => Has::Other,
                    Err(_) => Has::Nothing,
                    Ok(found) if !found.is_dir() => Has::Other,
                    Ok(_)
                        if root
                            .join(name)
                            .read_dir()
                            .is_ok_and(|all| all.count() > MAX_JOINED) =>
                    {
                        Has::Nothing
                    }
                    Ok(_) => Has::Directory,
                });
            self.access.stand_in(root, &copy.tree, Right::Write, true);
        }
    }
}
