//! What an attempt finds around it: files, a home directory and variables.

mod guard;
mod home;
mod toolchains;
mod variables;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::{Context, Result};

use self::guard::Guard;
use self::home::Home;
use self::home::caller_home;
use super::confine::access::{Access, Right};
use super::dirs::Dirs;
use crate::policy::Effective;
use crate::store::layout::StateDir;
use crate::util::fs::create_private;

pub struct Environment {
    /// Holds `ams`, and the certificates that the attempt is to trust.
    pub own_directory: PathBuf,
    pub access: Access,
    pub variables: BTreeMap<OsString, OsString>,
}

impl Environment {
    /// Also furnishes `dirs.home`. `program` is the command's first word.
    pub fn build<'a>(
        policy: &'a Effective,
        state: &StateDir,
        dirs: &Dirs,
        program: &OsStr,
    ) -> Result<Self> {
        let guard = Guard::new(policy, state, dirs);
        let mut variables = variables::passed(policy);
        let (mut access, mut notices) = (Access::system(), Vec::new());
        access.any_unix_socket = policy.files.any_unix_socket;
        access.shared_scratch = guard.shareable_scratch();
        for path in guard.hidden() {
            access.add(path, Right::Hidden);
        }
        create_private(&dirs.cache).context("cannot make the attempt's cache")?;
        for path in [&dirs.home, &dirs.tmp, &dirs.cache] {
            access.add(path, Right::Write);
        }
        let mut listed = |paths: &'a [PathBuf]| -> Vec<&'a PathBuf> {
            let (redirected, plain): (Vec<_>, _) =
                paths.iter().partition(|path| guard.is_redirected(path));
            notices.extend(redirected.iter().map(|path| {
                format!("{} is not granted: it leads through a link that an attempt could have made. List its target", path.display())
            }));
            plain
        };
        let files = &policy.files;
        let (read, write, sockets) = (
            listed(&files.read),
            listed(&files.write),
            listed(&files.unix_sockets),
        );
        for path in dirs.writable.iter().chain(write.iter().copied()) {
            notices.extend(guard.add_writable(&mut access, path, &dirs.writable));
        }
        access.add(&dirs.cwd, Right::Enter);
        for path in dirs.readable.iter().chain(read.iter().copied()) {
            access.add(path, Right::Read);
        }
        for path in sockets {
            access.add(path, Right::Connect);
        }

        let mut tools = toolchains::find(&variables, program, |path| guard.is_untrusted(path));
        tools.extend(variables::trust_files(&variables));
        tools.extend(home::known_hosts());
        tools.retain(|path| !guard.holds_home(path) && !guard.is_redirected(path));
        let ams = std::env::current_exe().context("cannot find ams's own file")?;
        for path in tools.iter().chain([&ams]) {
            access.add(path, Right::Read);
        }

        for path in caller_home().iter().chain(&dirs.real_repository) {
            access.hide_from_system(path);
        }

        let allowed = tools.iter().chain(read).chain(write);
        let bin = Home::new(dirs).furnish(&policy.home_files, allowed, &ams);
        let bin = bin.context("cannot furnish the attempt's home directory")?;
        access.passwd = home::passwd_with_caller(&bin);
        variables::add_own(&mut variables, policy, dirs, &bin);
        notices.iter().for_each(|notice| log::warn!("{notice}"));
        Ok(Self {
            own_directory: bin,
            access,
            variables,
        })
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
