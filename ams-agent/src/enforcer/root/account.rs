//! The user whom the API and its attempts run as, and the group that may use the socket.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, fchown};
use std::path::Path;

use anyhow::{Context, Result};
use nix::unistd::{Gid, Group, Uid, User};

use super::identity;
use crate::util::sys;

/// The user and the group that the package adds, and the default for both.
const PACKAGED: &str = "ams";

pub struct Account {
    pub uid: Uid,
    pub gid: Gid,
    /// A number need not be in the machine's list of users.
    entry: Option<User>,
}

impl Account {
    pub fn find(name: Option<&str>) -> Result<Self> {
        let name = name.unwrap_or(PACKAGED);
        let (uid, entry) = match name.parse().map(Uid::from_raw) {
            Ok(uid) => (uid, User::from_uid(uid)?),
            Err(_) => {
                let user = User::from_name(name)?.with_context(|| {
                    format!(
                        "the API runs unprivileged, and there is no user {name}: \
                         add one, or set `server.user` to another name or a number"
                    )
                })?;
                (user.uid, Some(user))
            }
        };
        let gid = entry.as_ref().map_or(uid.as_raw().into(), |user| user.gid);
        Ok(Self { uid, gid, entry })
    }

    /// Makes a directory for this user. One that exists keeps its owner.
    pub fn provide(&self, directory: &Path) -> Result<()> {
        let make = || {
            directory.parent().map(fs::create_dir_all).transpose()?;
            fs::DirBuilder::new().mode(0o700).create(directory)?;
            // The user may own the parent, and could put a link there meanwhile.
            let mut options = File::options();
            let options = options.custom_flags(libc::O_NOFOLLOW | libc::O_DIRECTORY);
            let made = options.read(true).open(directory)?;
            fchown(made, Some(self.uid.as_raw()), Some(self.gid.as_raw()))
        };
        match directory.exists() {
            true => Ok(()),
            false => make().with_context(|| format!("cannot make {}", directory.display())),
        }
    }

    /// Gives up root for good, and root's home with it.
    pub fn assume(&self, socket_group: Gid) -> Result<()> {
        identity::become_user(self.uid, self.gid, Some(socket_group))?;
        rustix::thread::set_no_new_privs(true)?;
        let home = self.entry.as_ref().map(|user| user.dir.as_os_str());
        sys::set_variable("HOME", home.or(Some(OsStr::new("/nonexistent"))))?;
        for name in ["USER", "LOGNAME"] {
            sys::set_variable(name, self.entry.as_ref().map(|user| user.name.as_ref()))?;
        }
        for name in ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"] {
            sys::set_variable(name, None)?;
        }
        Ok(())
    }
}

pub fn find_group(name: Option<&str>) -> Result<Option<Gid>> {
    let Some(name) = name else {
        return Ok(find_group(Some(PACKAGED)).ok().flatten());
    };
    if let Ok(number) = name.parse() {
        return Ok(Some(Gid::from_raw(number)));
    }
    let group = Group::from_name(name)?.with_context(|| {
        format!("server.socket_group: there is no group {name}: add one, or give a number")
    })?;
    Ok(Some(group.gid))
}
