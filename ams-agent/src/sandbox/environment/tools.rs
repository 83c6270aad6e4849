//! Gives the attempt what the profiles say of the caller's tools.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::builder::Builder;
use super::home::Item;
use super::places::{Place, Tool};
use super::{toolchains, variables};
use crate::policy::caller::absolute_path_in;
use crate::profiles::{self, Profile};
use crate::sandbox::confine::access::Right;
use crate::util::fs::resolved;

impl Builder<'_> {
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
            self.hide_secrets(&Place::elsewhere(prefix), &profile.secrets);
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
        self.add_copies(&tool);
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
            self.hide_secrets(root, &profile.secrets);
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

/// One that no other daemon of its kind listens on, for now.
fn free_port() -> std::io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port())
}
