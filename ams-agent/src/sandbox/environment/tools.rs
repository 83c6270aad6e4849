//! Gives the attempt what the profiles say of the caller's tools.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::draft::Draft;
use super::home::Item;
use super::places::{Kind, Place, is_genuine};
use super::{toolchains, variables};
use crate::policy::caller::absolute_path_in;
use crate::profiles::{self, Cache, Profile, Settings, expand, may_hold_credential};
use crate::sandbox::confine::access::Right;
use crate::util::fs::resolved;
use crate::util::small_files;
use crate::util::text::{decode, some_of};

/// Each is a mount. Where there are more, their directories are shown whole.
const MOST_ENTRIES: usize = 400;

/// One tool, as the caller has it.
struct Tool {
    profile: &'static Profile,
    root: Place,
    /// Whether the attempt gets the caller's settings. A tenant is not the caller.
    is_personal: bool,
    /// The attempt's path of its first cache.
    cache: PathBuf,
}

impl Draft<'_> {
    pub fn add_tools(&mut self, program: &Path) -> Result<()> {
        let path = variables::path(&self.variables);
        let mut roots = Vec::new();
        for profile in profiles::all() {
            let is_on_path =
                |name: &String| path.iter().any(|directory| directory.join(name).exists());
            if profile.program.as_ref().is_none_or(is_on_path) {
                roots.extend(self.add_tool(profile, &path)?);
            }
        }
        let is_untrusted = |path: &Path| self.guard.is_untrusted(path);
        let found = toolchains::find(&path, program, &roots, is_untrusted);
        for path in found.readable {
            if !self.guard.holds_home(&path) && !self.guard.is_redirected(&path) {
                self.show(&path, Right::Read);
            }
        }
        for (prefix, profile) in found.marked {
            self.hide_secrets(&Place::elsewhere(prefix), profile);
        }
        Ok(())
    }

    /// Returns the directories in which it has decided what is installed.
    fn add_tool(&mut self, profile: &'static Profile, path: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let is_personal = self.policy.tenant.is_none() || profile.for_tenants;
        let mut roots = self.roots_of(profile, path);
        let is_passed = profile
            .moved_by
            .iter()
            .any(|name| profile.pass.contains(name));
        let is_used = |root: &Place| {
            let is_on_path =
                |outside: &PathBuf| path.iter().any(|directory| directory.starts_with(outside));
            let is_named = is_passed
                && profile
                    .moved_by
                    .iter()
                    .any(|name| absolute_path_in(name) == root.outside);
            is_named || profile.root.is_some() && root.outside.as_ref().is_some_and(is_on_path)
        };
        for root in roots
            .iter_mut()
            .filter(|root| !is_personal && !is_used(root))
        {
            root.outside = None;
        }
        let Some(root) = roots.first().cloned() else {
            return Ok(Vec::new());
        };
        if is_personal || root.outside.is_some() {
            self.pass(&profile.pass);
        }
        let mut tool = Tool {
            profile,
            root,
            is_personal,
            cache: PathBuf::new(),
        };
        for cache in profile.caches.iter().rev() {
            tool.cache = self.add_cache(&tool.root, cache);
        }
        for settings in &profile.settings {
            self.add_settings(&tool, settings)?;
        }
        for name in profile.copies.iter().filter(|_| is_personal) {
            let Place { outside, name } = tool.root.at(name);
            if let Some((outside, name)) = outside
                .zip(name)
                .filter(|(path, _)| !self.is_listed(path) && self.is_copied(path))
            {
                self.copy(&outside, &name, |_| true);
            }
        }
        for name in profile
            .directories
            .iter()
            .filter_map(|name| tool.root.at(name).name)
        {
            self.home.put(name, Item::Directory);
        }
        for root in &roots {
            for pattern in profile
                .installs
                .iter()
                .filter(|pattern| is_personal || !pattern.starts_with('~'))
            {
                self.add_installs(root, pattern);
            }
            self.hide_secrets(root, profile);
        }
        self.set_variables(&tool)?;
        let own = roots
            .into_iter()
            .filter(|_| profile.root.is_some() || profile.moved_by.is_some());
        Ok(own.filter_map(|root| root.outside).collect())
    }

    /// The one that the tool uses comes first. Others are another user's, on the caller's `PATH`.
    fn roots_of(&self, profile: &Profile, path: &[PathBuf]) -> Vec<Place> {
        let named = |name: &String| {
            self.policy
                .env
                .set
                .get(name)
                .map(PathBuf::from)
                .or_else(|| absolute_path_in(name))
        };
        let moved = profile.moved_by.as_ref().and_then(named);
        let moved = moved.and_then(|list| std::env::split_paths(&list).next());
        let moved = moved.filter(|root| root.is_absolute() && !self.guard.is_untrusted(root));
        let Some(name) = &profile.root else {
            return match profile.moved_by {
                Some(_) => Vec::from_iter(moved.map(Place::elsewhere)),
                None => vec![Place::home()],
            };
        };
        let usual = Place::home().at(name);
        let mut roots = vec![Place {
            outside: moved.or(usual.outside),
            ..usual
        }];
        let above = path
            .iter()
            .filter(|_| name.starts_with('.'))
            .flat_map(|directory| directory.ancestors());
        for root in above.filter(|root| root.ends_with(name.trim_start_matches(".local/"))) {
            if roots
                .iter()
                .all(|known| known.outside.as_deref() != Some(root))
            {
                roots.push(Place::elsewhere(root));
            }
        }
        roots
    }

    fn add_installs(&mut self, root: &Place, pattern: &str) {
        let (start, pattern) = root.start_of(pattern);
        let Some(top) = &start.outside else { return };
        let (mut names, mut is_entry) = (expand(top, pattern), pattern.contains('*'));
        if names.len() > MOST_ENTRIES {
            names.iter_mut().for_each(|name| _ = name.pop());
            names.dedup();
            is_entry = false;
        }
        for inner in names {
            let Place {
                outside: Some(path),
                name,
            } = start.join(&inner)
            else {
                continue;
            };
            let is_link = is_entry && path.is_symlink();
            // A link among the entries opens nothing. Its target is another entry, or is on `PATH`.
            let judged = path.parent().filter(|_| is_link).unwrap_or(&path);
            if !is_genuine(judged, Kind::Installed, self.guard) {
                self.refuse_link(&path, is_entry);
                continue;
            }
            match is_link {
                true => self.access.add_links(&path),
                false => self.access.add(&path, Right::Read),
            }
            if let Some(name) = name {
                // So that the tool can install more beside them.
                name.parent()
                    .inspect(|parent| self.home.put(parent, Item::Directory));
                self.shown.push((name, path));
            }
        }
    }

    fn hide_secrets(&mut self, root: &Place, profile: &Profile) {
        for pattern in &profile.secrets {
            let (
                Place {
                    outside: Some(top), ..
                },
                pattern,
            ) = root.start_of(pattern)
            else {
                continue;
            };
            for path in expand(&top, pattern)
                .iter()
                .map(|name| resolved(&top.join(name)))
            {
                if !self.is_listed(&path) && may_hold_credential(&path) {
                    self.access.add(&path, Right::Hidden);
                }
            }
        }
    }

    /// Whether the attempt is to have a copy of the caller's `path`.
    fn is_copied(&mut self, path: &Path) -> bool {
        if !path.exists() {
            return false;
        }
        let is_genuine = is_genuine(path, Kind::Settings, self.guard);
        if !is_genuine {
            self.refuse_link(path, false);
        }
        is_genuine
    }

    fn refuse_link(&mut self, path: &Path, is_one_of_many: bool) {
        if !is_one_of_many
            && !self.guard.is_untrusted(path)
            && !self.guard.holds_home(path)
            && path.exists()
        {
            self.notices.push(format!(
                "the attempt does not get {}, since it leads to {}, which is not the tool's own",
                path.display(),
                resolved(path).display()
            ));
        }
    }

    pub fn copy(&mut self, from: &Path, name: &Path, wanted: impl Fn(&Path) -> bool) {
        let is_followed = |path: &Path| is_genuine(path, Kind::Settings, self.guard);
        for (inner, file) in small_files::gather(from, wanted, is_followed, &mut self.notices) {
            self.home.put(name.join(inner), Item::File(file));
        }
    }

    fn add_settings(&mut self, tool: &Tool, settings: &Settings) -> Result<()> {
        let Place {
            outside,
            name: Some(name),
        } = tool.root.at(&settings.path)
        else {
            return Ok(());
        };
        let preset = self.policy.home_files.iter().find(|file| file.path == name);
        if preset.is_none()
            && settings.set.is_empty()
            && outside.as_ref().is_some_and(|path| self.is_listed(path))
        {
            return Ok(());
        }
        let other = settings
            .also
            .as_ref()
            .and_then(|other| tool.root.at(other).outside);
        let mut files = other
            .into_iter()
            .chain(outside)
            .filter(|_| tool.is_personal);
        let file = files.find(|path| self.is_copied(path));
        let home = self.layout.home.display().to_string();
        let render = |callers: Option<&str>| {
            let presets = preset.map(|file| file.contents.as_str());
            settings.render(callers, presets, self.policy.tenant.is_none(), |value| {
                tool.fill(value, &home)
            })
        };
        let read =
            |file: &PathBuf| render(small_files::read(file)?.as_deref().map(decode).as_deref());
        let shown = file
            .as_ref()
            .map(|file| file.display().to_string())
            .unwrap_or_default();
        let rendered = file
            .as_ref()
            .map_or_else(|| render(None), read)
            .or_else(|_| {
                // A parser's words could quote a line with a token.
                self.notices.push(format!(
                    "the attempt does not get {shown}, since it cannot be read or parsed"
                ));
                render(None)
            })?;
        if !rendered.withheld.is_empty() {
            let keys = some_of(rendered.withheld);
            self.notices.push(format!(
                "the attempt's copy of {shown} lacks {keys}, which seems to hold a credential"
            ));
        }
        rendered
            .text
            .into_iter()
            .for_each(|text| self.home.write(&name, text));
        Ok(())
    }

    /// Returns its path inside.
    fn add_cache(&mut self, root: &Place, cache: &'static Cache) -> PathBuf {
        let Place { outside, name } = root.join(&cache.path);
        let name = name.unwrap_or_default();
        let usual = Place::home().join(&name).outside.unwrap_or_default();
        let files = &self.policy.files;
        // A link has no room for a listed path beneath it.
        let is_asked_for = |listed: &PathBuf| {
            *listed == usual || self.layout.home_at.is_none() && listed.starts_with(&usual)
        };
        let is_written = files.write.iter().any(|listed| usual.starts_with(listed));
        if !is_written && !files.read.iter().chain(&files.write).any(is_asked_for) {
            self.home.put(&name, Item::Cache(cache));
            let moved = outside
                .filter(|path| cache.same_path && self.layout.home_at.is_some() && path.exists());
            if let Some(path) = moved.filter(|path| is_genuine(path, Kind::Installed, self.guard)) {
                self.moved_caches.push((resolved(&path), cache));
                return path;
            }
        }
        self.layout.home.join(name)
    }

    fn set_variables(&mut self, tool: &Tool) -> Result<()> {
        let (profile, home) = (tool.profile, self.layout.home.display().to_string());
        let without_view = profile
            .set_without_view
            .iter()
            .filter(|_| !self.layout.has_view);
        for (name, value) in profile.set.iter().chain(without_view) {
            let value = match value.as_str() {
                "{port}" => free_port().context("no port is free")?.to_string(),
                _ => tool.fill(value, &home),
            };
            if name.ends_with("_OPTS") || !self.policy.env.set.contains_key(name) {
                variables::set_or_add(&mut self.variables, name, &value);
            }
        }
        let (Some(variable), Some(name)) = (&profile.moved_by, &tool.root.name) else {
            return Ok(());
        };
        let outside = tool
            .root
            .outside
            .as_deref()
            .map(resolved)
            .filter(|root| root.exists());
        // The real directory holds only what is installed, unless it is shown whole.
        let is_passed = self.variables.contains_key(OsStr::new(variable));
        let stays = is_passed
            && (profile.pass.contains(variable)
                || outside.as_ref().is_none_or(|root| self.is_listed(root)));
        let value = match self.home.around(name) {
            // Nothing can be linked into a cache.
            Some(Item::Cache(_)) => outside.filter(|root| !self.is_in_place(name, root)),
            _ => (is_passed || std::env::var_os(variable).is_some())
                .then(|| self.layout.home.join(name)),
        };
        self.variables.extend(
            value
                .filter(|_| !stays)
                .map(|value| (variable.into(), value.into())),
        );
        Ok(())
    }
}

impl Tool {
    fn fill(&self, value: &str, home: &str) -> String {
        value
            .replace("{home}", home)
            .replace("{cache}", &self.cache.to_string_lossy())
    }
}

/// One that no other daemon of its kind listens on, for now.
fn free_port() -> std::io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port())
}
