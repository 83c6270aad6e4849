//! Under `sudo ams`, everything but the enforcer belongs to the user who typed it.

use std::ffi::{CString, OsStr};

use anyhow::{Context, Result};
use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist, setgroups, setresgid, setresuid};

use crate::util::sys;

/// Call it first, while there are no threads.
pub fn leave_sudo() -> Result<()> {
    if !geteuid().is_root() {
        return Ok(());
    }
    let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    match number("SUDO_UID")
        .filter(|uid| *uid != 0)
        .zip(number("SUDO_GID"))
    {
        Some((uid, gid)) => {
            become_sudos_user(uid.into(), gid.into()).context("cannot give up root")
        }
        None => Ok(()),
    }
}

/// Gives up root for good. Returns the user's entry, if there is one.
pub fn become_user(uid: Uid, gid: Gid, extra_group: Option<Gid>) -> Result<Option<User>> {
    let user = User::from_uid(uid)?;
    let mut groups = match &user {
        Some(user) => getgrouplist(&CString::new(user.name.as_str())?, gid)?,
        None => vec![gid],
    };
    groups.extend(extra_group);
    setgroups(&groups)?;
    setresgid(gid, gid, gid)?;
    setresuid(uid, uid, uid)?;
    Ok(user)
}

fn become_sudos_user(uid: Uid, gid: Gid) -> Result<()> {
    let user = become_user(uid, gid, None)?;
    for name in ["SUDO_UID", "SUDO_GID", "SUDO_USER", "SUDO_COMMAND"] {
        sys::set_variable(name, None)?;
    }
    let Some(user) = user else { return Ok(()) };
    for name in ["USER", "LOGNAME"] {
        sys::set_variable(name, Some(OsStr::new(&user.name)))?;
    }
    // `sudo -E` and `sudo HOME=...` keep a home that was chosen.
    let roots = User::from_uid(Uid::from_raw(0))?.map(|root| root.dir.into_os_string());
    if std::env::var_os("HOME").is_none_or(|home| Some(home) == roots) {
        sys::set_variable("HOME", Some(user.dir.as_os_str()))?;
    }
    Ok(())
}
