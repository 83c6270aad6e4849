//! One sandbox's environment: the order in which it is planned, and its creation.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::builder::Builder;
use super::caches::clear_mount_points;
use super::guard::Guard;
use super::home::{Home, OWN};
use super::layout::Layout;
use super::variables::{self, Variables};
use crate::policy::Effective;
use crate::profiles::{self, Cache};
use crate::sandbox::confine::access::{Access, Right};
use crate::sandbox::dirs::Dirs;
use crate::store::layout::StateDir;
use crate::types::settings::{END_CHARACTERS, HomeFile, placeholder_end_of, placeholder_of};
use crate::util::fs::resolved;

pub struct Environment {
    pub access: Access,
    pub variables: Variables,
    pub layout: Layout,
    pub(in crate::sandbox) home: Home,
    pub(super) guard: Guard,
    moved_caches: Vec<(PathBuf, &'static Cache)>,
    notices: Vec<String>,
    /// Holds `ams`, and the certificates that the attempt is to trust.
    pub own_directory: PathBuf,
    /// Keep other attempts out of the caches that this one has to itself.
    locks: Vec<File>,
}

impl Environment {
    /// It only reads. `program` is the command's first word.
    pub fn plan(
        policy: &Effective,
        state: &StateDir,
        dirs: &Dirs,
        program: &OsStr,
        has_view: bool,
    ) -> Result<Self> {
        let guard = Guard::new(policy, state, dirs);
        let callers = variables::callers(policy);
        let listed = policy.files.read.iter().chain(&policy.files.write);
        let mut builder = Builder {
            policy,
            dirs,
            guard: &guard,
            listed: Vec::from_iter(listed.map(|path| resolved(path))),
            layout: Layout::new(dirs, has_view),
            access: Access::system(),
            home: Home::default(),
            variables: variables::of_policy(policy, &callers),
            callers,
            shown: Vec::new(),
            moved_caches: Vec::new(),
            notices: Vec::new(),
        };
        builder.add_scratch()?;
        builder.add_files();
        builder.add_tools(program.as_ref())?;
        builder.add_certificates();
        for file in &policy.home_files {
            builder.home.write(&file.path, &file.contents);
        }
        for set_up in policy.set_ups.values() {
            builder.add_set_up(set_up);
        }
        builder.add_git().context("cannot read git's settings")?;
        builder.add_own()?;
        builder.add_stand_ins();
        let Builder {
            access,
            variables,
            layout,
            home,
            moved_caches,
            notices,
            ..
        } = builder;
        Ok(Self {
            own_directory: dirs.home.join(OWN),
            locks: Vec::new(),
            access,
            variables,
            layout,
            home,
            guard,
            moved_caches,
            notices,
        })
    }

    pub fn create(&mut self, dirs: &Dirs) -> Result<()> {
        self.notices
            .iter()
            .for_each(|notice| log::warn!("{notice}"));
        self.home
            .create(&dirs.home)
            .context("cannot create the attempt's home directory")?;
        for (name, cache) in self.home.caches() {
            let source = dirs.claim_cache(cache, &mut self.locks)?;
            let Some(home) = &self.layout.home_at else {
                symlink(source, dirs.home.join(name))?;
                continue;
            };
            clear_mount_points(&source, name, home);
            let moved = self
                .moved_caches
                .iter()
                .filter(|(_, moved)| moved.name == cache.name);
            for at in moved.map(|(at, _)| at.clone()).chain([home.join(name)]) {
                self.access
                    .stand_in(&at, &source, Right::Write, !cache.is_file);
            }
        }
        Ok(())
    }

    /// Has the tools trust the certificates that the gateway has put into [`Self::own_directory`].
    pub fn trust(&mut self, files: &[(&str, &str)]) {
        let directory = self.layout.home.join(OWN);
        for (name, value) in profiles::all().flat_map(|profile| &profile.trust) {
            for (placeholder, file) in files
                .iter()
                .filter(|(placeholder, _)| value.contains(placeholder))
            {
                let value = value.replace(placeholder, &directory.join(file).to_string_lossy());
                variables::set_or_add(&mut self.variables, name, &value);
            }
        }
    }

    /// Puts the values that the attempt's variables now have into an agent's files. Call it before
    /// any command has run.
    pub fn fill_in(&self, files: &[HomeFile]) -> Result<()> {
        for HomeFile { path, contents } in
            files.iter().filter(|file| file.contents.contains("{ams: "))
        {
            let mut text = contents.clone();
            for (name, value) in &self.variables {
                let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
                let end =
                    &value[value.floor_char_boundary(value.len().saturating_sub(END_CHARACTERS))..];
                for (placeholder, value) in [
                    (placeholder_of(&name), &*value),
                    (placeholder_end_of(&name), end),
                ] {
                    // It stands in a string, whose escapes JSON and TOML share.
                    let quoted = serde_json::to_string(value)?;
                    text = text.replace(&placeholder, &quoted[1..quoted.len() - 1]);
                }
            }
            std::fs::write(self.home_directory().join(path), text)
                .context("cannot write an agent's settings")?;
        }
        Ok(())
    }

    /// The scratch home, outside.
    pub fn home_directory(&self) -> &Path {
        self.own_directory.parent().unwrap_or(&self.own_directory)
    }

    /// These win over whatever the policy passes or sets.
    pub fn set(
        &mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) {
        self.variables.extend(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
    }
}
