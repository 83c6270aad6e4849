//! The caller's installed dependencies: which they are, and their way into a workspace and back into
//! its pool.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::{
    copy_beneath, create_parent, is_plain_path, is_real_directory, load, place_in, read_plain,
    store,
};
use super::ignored::Ignored;
use super::kept::Kept;
use super::listing::{Listing, Name, is_beneath, is_git_dir, path_of};
use super::parked::Parked;
use super::trash::Trash;
use super::work_tree::{Start, WorkTree};
use super::{At, Result};
use crate::profiles::{self, ends_with};
use crate::util::fs::{entries, resolved};
use crate::util::parallel;
use crate::util::text::decode;

/// The private file that names the directories which were brought.
const BROUGHT: &str = "dependencies";
/// How many entries of an untracked directory, such as `.tox`, are looked at.
const PEEKED: usize = 32;

impl WorkTree {
    /// With `kept`, they are those of that attempt. Tells whether any is a single file, which only a
    /// baseline keeps out of the work.
    pub fn bring_dependencies(
        &self,
        start: &Start,
        parked: &Parked,
        kept: Option<&Kept>,
        trash: &Trash,
    ) -> Result<bool> {
        let (root, found) = (self.repository.root(), self.find_dependencies(start)?);
        let is_directory = |name: &Name| is_real_directory(&path_of(root, name));
        let (mut directories, files): (Vec<_>, Vec<_>) = found.into_iter().partition(is_directory);
        match kept {
            None => _ = self.replicate(&directories, parked, trash)?,
            Some(kept) => directories = self.bring_back(kept, directories, parked, trash)?,
        }
        for name in &files {
            self.bring_file(&path_of(Path::new(""), name))?;
        }
        for name in &directories {
            // Python before 3.13 leaves that to the user, who may have done it elsewhere.
            let path = path_of(&self.tree, name);
            if is_real_directory(&path)
                && is_environment(&path)
                && path.join(".gitignore").symlink_metadata().is_err()
            {
                fs::write(path.join(".gitignore"), "*\n").at(&path)?;
            }
        }
        self.note_dependencies(start, &directories)?;
        Ok(!files.is_empty())
    }

    /// A tool's settings in the checkout are filtered as those in the home are.
    fn bring_file(&self, name: &Path) -> Result<()> {
        let (root, to) = (self.repository.root(), self.tree.join(name));
        let mut known = profiles::all().flat_map(|profile| &profile.settings);
        let Some(settings) = known.find(|settings| name.ends_with(&settings.path)) else {
            return copy_beneath(root, &self.tree, name);
        };
        let bytes = read_plain(root, &name.to_string_lossy())?.unwrap_or_default();
        match settings.render(Some(&decode(&bytes)), None, true, str::to_owned) {
            Ok(rendered) => rendered.text.map_or(Ok(()), |text| {
                create_parent(&to).and_then(|()| fs::write(&to, text).at(&to))
            }),
            Err(_) => {
                log::warn!(
                    "the attempt does not get {}, since it cannot be parsed",
                    name.display()
                );
                Ok(())
            }
        }
    }

    fn note_dependencies(&self, start: &Start, names: &[Name]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        store(&self.private.join(BROUGHT), &names)?;
        for (top, inner) in self.submodules(start)? {
            let own = names.iter().filter(|name| is_beneath(name, top));
            let own = Vec::from_iter(own.map(|name| name[top.len() + 1..].to_vec()));
            inner.note_dependencies(&inner.start()?.unwrap_or_default(), &own)?;
        }
        Ok(())
    }

    /// The directories that were brought. Without the list they are ordinary ignored files.
    pub fn dependencies(&self) -> Vec<Name> {
        load(&self.private.join(BROUGHT))
            .ok()
            .flatten()
            .unwrap_or_default()
    }

    pub fn park_dependencies(&self, Parked(parked): &Parked) -> Result<()> {
        for name in self.dependencies() {
            let path = path_of(&self.tree, &name);
            if self.is_plain(&name) && is_real_directory(&path) {
                fs::rename(&path, place_in(parked, &name)).at(&path)?;
            }
        }
        super::remove_tree(&self.private.join(BROUGHT))
    }

    /// Those beside the files that the workspace has, and that it lacks.
    fn find_dependencies(&self, start: &Start) -> Result<Vec<Name>> {
        let pristine;
        let listing = match &start.baseline {
            Some(baseline) => baseline,
            None => {
                pristine = self.pristine()?;
                &pristine
            }
        };
        let submodules = start.submodule_paths();
        let is_searched = |name: &&Name| {
            listing.is_directory(name) && !is_git_dir(name) && !submodules.contains(name)
        };
        let searched = Vec::from_iter(listing.0.keys().filter(is_searched));
        let shares =
            Vec::from_iter(searched.chunks(searched.len().div_ceil(parallel::cores()).max(64)));
        let search = |share: &&[&Name]| {
            Vec::from_iter(
                share
                    .iter()
                    .flat_map(|name| self.candidates_in(name, listing)),
            )
        };
        let mut found = parallel::map(&shares, search).concat();
        let root = self.repository.root();
        found.retain(|name| is_plain_path(root, &path_of(Path::new(""), name)));
        if !found.is_empty() {
            // The workspace's rules count, and git needs the directories to apply those for them.
            let git = self.tree_git("index")?().offline();
            let asked = found.iter().map(|name| match path_of(root, name).is_dir() {
                true => [name, &b"/"[..]].concat(),
                false => name.clone(),
            });
            let asked = Vec::from_iter(asked);
            let ignored = Ignored::find(git, asked.iter())?;
            let mut asked = asked.iter();
            found.retain(|name| {
                let path = path_of(root, name);
                asked
                    .next()
                    .is_some_and(|asked| ignored.contains_key(asked))
                    || is_only_an_environment(&path)
                    || self.is_hooks_directory(&path) && path.join(".gitignore").exists()
            });
        }
        found.sort_by_key(|name| path_of(root, name));
        found.dedup_by(|inner, outer| inner == outer || is_beneath(inner, outer));
        for (top, inner) in self.submodules(start)? {
            let own = inner.find_dependencies(&inner.start()?.unwrap_or_default())?;
            found.extend(own.iter().map(|name| [top, &b"/"[..], name].concat()));
        }
        Ok(found)
    }

    /// What cannot be listed cannot be copied either.
    fn candidates_in(&self, directory: &[u8], listing: &Listing) -> Vec<Name> {
        let root = self.repository.root();
        let name_of = |path: &Path| {
            Some(
                path.strip_prefix(root)
                    .ok()?
                    .as_os_str()
                    .as_encoded_bytes()
                    .to_vec(),
            )
        };
        let list = |path: &Path| {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        };
        let is_wanted = |path: &Path| is_dependency(path) || self.is_hooks_directory(path);
        let mut found = Vec::new();
        for path in list(&path_of(root, directory)).map(|entry| entry.path()) {
            let Some(name) =
                name_of(&path).filter(|name| !listing.0.contains_key(name) && !is_git_dir(name))
            else {
                continue;
            };
            found.extend(is_wanted(&path).then_some(name));
            // Also one that is wanted, since git may ignore only a part of it.
            if !path.join(".git").exists() {
                let inner = list(&path).take(PEEKED).map(|entry| entry.path());
                found.extend(
                    inner
                        .filter(|path| is_wanted(path))
                        .filter_map(|path| name_of(&path)),
                );
            }
        }
        found
    }

    /// husky installs the hooks into an ignored directory.
    fn is_hooks_directory(&self, path: &Path) -> bool {
        let hooks = self.repository.setting("core.hookspath");
        hooks.is_some_and(|hooks| resolved(&self.repository.root().join(hooks)) == path)
    }
}

/// Whether a workspace gets `path`, if git ignores it.
pub fn is_dependency(path: &Path) -> bool {
    let mut names = profiles::all().flat_map(|profile| &profile.dependencies);
    names.any(|name| ends_with(path, name)) || is_environment(path)
}

/// A virtualenv may have any name.
fn is_environment(path: &Path) -> bool {
    let mut marks = profiles::named()
        .get("python")
        .into_iter()
        .flat_map(|python| &python.marks);
    marks.any(|mark| path.join(mark).exists())
}

/// After `python -m venv .` it also holds the caller's sources, whose changes are work.
fn is_only_an_environment(path: &Path) -> bool {
    let usual = [
        "pyvenv.cfg",
        "bin",
        "etc",
        "include",
        "lib",
        "lib64",
        "man",
        "share",
        ".gitignore",
        ".lock",
        "CACHEDIR.TAG",
        "pip.conf",
    ];
    let is_usual = |entry: &PathBuf| usual.iter().any(|name| entry.ends_with(name));
    is_environment(path)
        && (path.join("conda-meta").exists()
            || entries(path).is_ok_and(|all| all.iter().all(is_usual)))
}
