//! A tool's settings and trust records, of which the attempt gets copies.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::builder::Builder;
use super::home::Item;
use super::places::{Kind, Place, Tool, is_genuine};
use crate::profiles::Settings;
use crate::util::small_files;
use crate::util::text::{decode, some_of};

impl Builder<'_> {
    pub fn add_copies(&mut self, tool: &Tool) {
        for name in tool.profile.copies.iter().filter(|_| tool.is_personal) {
            let Place { outside, name } = tool.root.at(name);
            if let Some((outside, name)) = outside
                .zip(name)
                .filter(|(path, _)| !self.is_listed(path) && self.is_copied(path))
            {
                self.copy(&outside, &name, |_| true);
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
            self.refuse_link(path);
        }
        is_genuine
    }

    pub fn copy(&mut self, from: &Path, name: &Path, wanted: impl Fn(&Path) -> bool) {
        let is_followed =
            |path: &Path| path.is_file() && is_genuine(path, Kind::Settings, self.guard);
        for (inner, file) in small_files::gather(
            from,
            wanted,
            is_followed,
            small_files::whole,
            &mut self.notices,
        ) {
            self.home.put(name.join(inner), Item::File(file));
        }
    }

    pub fn add_settings(&mut self, tool: &Tool, settings: &Settings) -> Result<()> {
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
}
