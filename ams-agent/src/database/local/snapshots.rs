//! The snapshots of `local`: stopped servers in the state directory.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::json;

use super::build::{About, Recipe, build};
use crate::database::Error;
use crate::database::deadline::Deadline;
use crate::database::files::{list, on_disk, read_about, write_about};
use crate::database::helper::Launcher;
use crate::database::snapshot::{SNAPSHOT_TIMEOUT, key};
use crate::postgres::Url;
use crate::types::settings::{Database, Local, Masking};
use crate::util::fs::{create_private, entries, if_present, sync};
use crate::util::random::random_hex;
use crate::workspace::remove_tree;

pub fn directory(state: &Path) -> PathBuf {
    state.join("snapshots")
}

/// Nobody removes it while this lives.
pub struct Held {
    pub tree: PathBuf,
    pub about: About,
    _lock: File,
}

/// Those of one parent, role and tenant.
pub struct Snapshots<'a> {
    pub settings: &'a Local,
    pub masking: &'a Masking,
    pub timeout: Duration,
    /// What the names of those with these very settings start with.
    pub key: String,
    unmasked: String,
    root: PathBuf,
}

impl<'a> Snapshots<'a> {
    pub fn new(
        database: &'a Database,
        settings: &'a Local,
        state: &Path,
        tenant: Option<&str>,
    ) -> Result<Self, Error> {
        let url = Url::parse(&settings.parent.url.read()?)?;
        let family = key(json!([url.to_string(), url.user, url.options, tenant]));
        let key_for = |masking: &Masking| {
            format!(
                "{family}-{}-{}",
                key(json!(masking)),
                key(json!([settings.role, settings.superuser]))
            )
        };
        Ok(Self {
            settings,
            masking: &database.masking,
            timeout: database.ready_timeout,
            key: key_for(&database.masking),
            unmasked: format!("{family}-{}", key(json!(Masking::default()))),
            root: directory(state),
        })
    }

    /// The one that the next fork would use, if it is young enough.
    pub fn latest(&self) -> Result<Option<Held>, Error> {
        let mut found = Vec::new();
        for tree in self
            .named(&self.key)?
            .into_iter()
            .filter(|tree| tree.extension().is_none())
        {
            // One that is locked, or has no description, is being removed.
            if let Some(lock) =
                if_present(File::open(&tree))?.filter(|lock| lock.try_lock_shared().is_ok())
                && let Some(about) = read_about::<About>(&tree)
                    .ok()
                    .filter(|about| about.installation.is_there())
            {
                found.push(Held {
                    tree,
                    about,
                    _lock: lock,
                });
            }
        }
        Ok(found
            .into_iter()
            .max_by_key(|held| held.about.snapshot.taken_at))
    }

    /// The snapshot, taken now unless there is one from after `since`.
    pub async fn since(&self, since: Timestamp, launcher: &dyn Launcher) -> Result<Held, Error> {
        let fresh = || {
            Ok::<_, Error>(
                self.latest()?
                    .filter(|held| held.about.snapshot.taken_at >= since),
            )
        };
        let take = async {
            let _turn = self.wait_for_turn().await?;
            if fresh()?.is_none() {
                self.take(launcher).await?;
            }
            self.latest()?.ok_or(Error::SnapshotLost)
        };
        let held = match fresh()? {
            Some(held) => held,
            None => {
                Deadline::new(SNAPSHOT_TIMEOUT.max(self.timeout))
                    .bound("taking a snapshot", take)
                    .await?
            }
        };
        // Snapshots that nobody uses are cleared with age.
        held._lock.set_modified(SystemTime::now())?;
        Ok(held)
    }

    /// Returns the names of what it removed.
    pub async fn clear(&self) -> Result<Vec<String>, Error> {
        let _turn = self.wait_for_turn().await?;
        remove(self.named(&format!("{}-", self.family()))?).await
    }

    /// What the names start with, whatever the masks and the role.
    fn family(&self) -> &str {
        self.key.split('-').next().unwrap_or_default()
    }

    async fn wait_for_turn(&self) -> Result<File, Error> {
        create_private(&self.root)?;
        let lock = File::create(self.root.join(format!("{}.lock", self.family())))?;
        on_disk(move || Ok(lock.lock().map(|()| lock)?)).await
    }

    async fn take(&self, launcher: &dyn Launcher) -> Result<(), Error> {
        let replaced = self.named(&self.key)?;
        if !self.masking.is_none() {
            remove(self.named(&self.unmasked)?).await?;
        }
        let name = format!("{}-{}", self.key, random_hex::<4>()?);
        let draft = tempfile::Builder::new()
            .prefix(&name)
            .suffix(".draft")
            .tempdir_in(&self.root)?;
        log::info!("database: copying the parent into a snapshot, which later attempts reuse");
        let recipe = Recipe {
            settings: self.settings,
            masking: self.masking,
            timeout: self.timeout,
            key: &self.key,
        };
        let about = build(&recipe, &name, draft.path(), launcher).await?;
        let tree = self.root.join(name);
        on_disk(move || {
            write_about(draft.path(), &about)?;
            let (directories, files) = list(draft.path())?;
            sync(&Vec::from_iter(
                files
                    .iter()
                    .chain(&directories)
                    .map(|name| draft.path().join(name)),
            ))?;
            Ok(fs::rename(draft.path(), tree)?)
        })
        .await?;
        remove(replaced).await.map(drop)
    }

    fn named(&self, start: &str) -> Result<Vec<PathBuf>, Error> {
        let mut all = entries(&self.root)?;
        all.retain(|path| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
        });
        Ok(all)
    }
}

/// Waits for whoever is copying one.
async fn remove(trees: Vec<PathBuf>) -> Result<Vec<String>, Error> {
    let remove = |tree: PathBuf| {
        let (lock, doomed) = (File::open(&tree)?, tree.with_extension("doomed"));
        lock.lock()?;
        fs::rename(&tree, &doomed)?;
        remove_tree(&doomed)?;
        Ok(tree.file_name().unwrap_or_default().display().to_string())
    };
    on_disk(move || trees.into_iter().map(remove).collect()).await
}
