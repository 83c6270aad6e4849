//! What a tool has installed, which the attempt may read, less the credentials in it.

use std::path::Path;

use super::builder::Builder;
use super::home::Item;
use super::places::{Kind, Place, is_genuine};
use crate::profiles::{expand, may_hold_credential};
use crate::sandbox::confine::access::Right;
use crate::util::fs::resolved;

/// Each is a mount. Where there are more, their directories are shown whole.
const MAX_ENTRIES: usize = 400;

impl Builder<'_> {
    pub fn add_installs(&mut self, root: &Place, pattern: &str) {
        let (start, pattern) = root.start_of(pattern);
        let Some(top) = &start.outside else { return };
        let (mut names, mut is_entry) = (expand(top, pattern), pattern.contains('*'));
        if names.len() > MAX_ENTRIES {
            names.iter_mut().for_each(|name| _ = name.pop());
            names.dedup();
            is_entry = false;
        }
        let mut judged = None;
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
            let way = path.parent().filter(|_| is_entry).unwrap_or(&path);
            if judged.as_deref() != Some(way) && !is_genuine(way, Kind::Installed, self.guard) {
                self.refuse_link(way);
                continue;
            }
            judged = Some(way.to_owned());
            if path.is_dir() && self.guard.is_untrusted(&path) {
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

    pub fn hide_secrets(&mut self, root: &Place, patterns: &[String]) {
        for pattern in patterns {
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

    pub fn refuse_link(&mut self, path: &Path) {
        if !self.guard.is_untrusted(path) && !self.guard.holds_home(path) && path.exists() {
            let notice = format!(
                "the attempt does not get {}, since it leads to {}, which is not the tool's own",
                path.display(),
                resolved(path).display()
            );
            if !self.notices.contains(&notice) {
                self.notices.push(notice);
            }
        }
    }
}
