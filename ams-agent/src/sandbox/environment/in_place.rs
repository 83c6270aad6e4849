//! The real git directory, for an attempt that works in place.

use std::path::Path;

use anyhow::Result;

use super::builder::Builder;
use super::home::{Item, OWN};
use crate::profiles::may_hold_credential;
use crate::sandbox::confine::access::Right;
use crate::sandbox::dirs::OWN_COMMON_DIR;
use crate::util::credentials::holds_credential;
use crate::util::fs::resolved;
use crate::workspace::Repository;
use crate::workspace::settings::{self, Setting};

impl Builder<'_> {
    pub fn add_real_git_dir(&mut self, repository: &Repository) -> Result<()> {
        let own = repository.git_dir();
        if self.layout.has_view
            && repository.is_linked()
            && self.dirs.writable.iter().any(|path| path == own)
        {
            let (directory, pointer) = (
                Path::new(OWN_COMMON_DIR),
                Path::new(OWN).join("git/commondir"),
            );
            for (name, link) in repository.links_to_common_dir()? {
                self.home.put(directory.join(name), Item::File(link));
            }
            let config = self.clean_config(repository)?;
            self.home.write(directory.join("config"), config);
            self.home.write(
                &pointer,
                format!("{}\n", self.layout.home.join(directory).display()),
            );
            self.access.stand_in(
                &own.join("commondir"),
                &self.dirs.home.join(pointer),
                Right::Read,
                false,
            );
        }
        let mut pending = vec![repository.clone()];
        while let Some(repository) = pending.pop() {
            self.withhold_credentials(&repository)?;
            pending.extend(repository.submodules());
        }
        Ok(())
    }

    fn withhold_credentials(&mut self, repository: &Repository) -> Result<()> {
        let file = repository.common_dir().join("config");
        // actions/checkout keeps its token in a file that this one includes.
        let includes = repository
            .config
            .iter()
            .filter(|setting| setting.is_local && setting.is_include());
        let included =
            includes.map(|setting| resolved(&repository.common_dir().join(&setting.value)));
        let mut secret = Vec::from_iter(included.chain([file.clone()]));
        secret
            .retain(|path| self.access.right_to(path) >= Right::Read && may_hold_credential(path));
        let Some(shown) = secret.last().map(|path| path.display().to_string()) else {
            return Ok(());
        };
        // The kernel drops a mount whose file is replaced.
        let until = match self.layout.has_view {
            true => {
                "gets a read-only copy without it, but can read the real one once you rewrite that, as `git config` does"
            }
            false => "can read it",
        };
        self.notices.push(format!(
            "{shown} holds a credential. The attempt {until}: move it to a credential helper, or leave out --here"
        ));
        if self.layout.has_view {
            secret
                .iter()
                .for_each(|path| self.access.add(path, Right::Hidden));
            let name = Path::new(OWN).join("git").join(repository.key());
            let config = self.clean_config(repository)?;
            self.home.write(&name, config);
            self.access
                .stand_in(&file, &self.dirs.home.join(name), Right::Read, false);
        }
        Ok(())
    }

    /// Of that file alone: what it includes may be any file of the caller's.
    fn clean_config(&self, repository: &Repository) -> Result<String> {
        let clean = |setting: Setting| {
            if setting.is_include() {
                let path = repository.common_dir().join(&setting.value);
                let value = if setting.value.starts_with('~') {
                    setting.value.clone()
                } else {
                    path.to_str()?.to_owned()
                };
                return (!may_hold_credential(&path)).then_some(Setting { value, ..setting });
            }
            match holds_credential(&format!("{} = {}", setting.name, setting.value)) {
                true => setting.without_credentials(),
                false => Some(setting),
            }
        };
        let all = settings::in_file(&repository.common_dir().join("config"))?;
        Ok(settings::render(&Vec::from_iter(
            all.into_iter().filter_map(clean),
        )))
    }
}
