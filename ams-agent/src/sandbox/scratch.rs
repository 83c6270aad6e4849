//! What exists only while code of an attempt runs: its cgroup's token, `HOME` and `TMPDIR`.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::store::layout::StateDir;
use crate::store::manifest::{Dossier, StoredPath};
use crate::types::id::AttemptId;
use crate::util::fs::create_private;
use crate::util::random::random_hex;
use crate::workspace::{At, path_key, remove_tree};

/// Has a directory for each attempt that still needs some clearing up.
pub const LIVE: &str = "live";
pub const CACHES: &str = "caches";
/// The path of a unix socket has 107 bytes at most, and programs add some 55 to `TMPDIR`.
const TMP_BYTES: usize = 48;

#[derive(Deserialize, Serialize)]
pub struct Scratch {
    pub token: String,
    tmp: StoredPath,
}

impl Scratch {
    /// Notes it in the dossier first, so that `ams gc` can find it.
    pub fn create(
        state: &StateDir,
        id: &AttemptId,
        dossier: &Dossier,
        token: &str,
    ) -> Result<Self> {
        let name = random_hex::<5>()?;
        let tmp = match state.root().join("tmp").join(&name) {
            near if near.as_os_str().len() <= TMP_BYTES => state.area("tmp").map(|_| near)?,
            _ => Path::new("/tmp").join(format!("ams-{name}")),
        };
        let scratch = Self {
            token: token.to_owned(),
            tmp: tmp.as_path().into(),
        };
        dossier.note("scratch", &scratch)?;
        let home = home(state, id);
        create_private(&home).at(&home)?;
        DirBuilder::new().mode(0o700).create(&tmp).at(&tmp)?;
        Ok(scratch)
    }

    pub fn noted(dossier: &Dossier) -> Result<Option<Self>> {
        dossier.read("scratch")
    }

    pub fn tmp(&self) -> PathBuf {
        self.tmp.path()
    }

    pub fn remove(&self, state: &StateDir, id: &AttemptId) -> Result<()> {
        remove_tree(&self.tmp())?;
        Ok(remove_tree(&home(state, id))?)
    }
}

pub fn marker(state: &StateDir, id: &AttemptId) -> PathBuf {
    state.root().join(LIVE).join(id.to_string())
}

pub fn home(state: &StateDir, id: &AttemptId) -> PathBuf {
    marker(state, id).join("home")
}

/// The cache of the repository or directory at `place`, marked as used now.
pub fn cache(state: &StateDir, place: &Path, tenant: Option<&str>) -> Result<PathBuf> {
    let outer = state.root().join(CACHES).join(path_key(place, tenant));
    // The attempt gets only the inner directory, so the outer one's time is ours.
    let cache = outer.join("cache");
    create_private(&cache).at(&cache)?;
    File::open(&outer)
        .and_then(|outer| outer.set_modified(SystemTime::now()))
        .at(&outer)?;
    Ok(cache)
}

/// The attempts that name an entry of one of the state directory's areas.
pub fn attempts_in(state: &StateDir, area: &str) -> Vec<AttemptId> {
    let entries = fs::read_dir(state.root().join(area))
        .into_iter()
        .flatten()
        .flatten();
    let mut ids: Vec<_> = entries
        .filter_map(|e| e.file_name().to_str()?.parse().ok())
        .collect();
    ids.sort();
    ids
}
