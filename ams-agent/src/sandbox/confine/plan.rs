//! One sandbox's confinement, as data, and the order in which it is applied.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, bail};
use nix::unistd::{setgroups, setresgid, setresuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

use super::access::Access;
use super::helper::Helper;
use super::landlock::{Abi, FileRules};
use super::scheduling::Scheduling;
use super::seccomp::{self, Gaps};
use super::view::View;
use super::weakness::Weakness;

#[derive(Deserialize, Serialize)]
pub struct Plan {
    view: Option<View>,
    files: FileRules,
    any_unix_socket: bool,
    /// The processes of ams, and their groups as negative numbers.
    spared: Vec<i32>,
    helper: Option<Helper>,
}

impl Plan {
    /// `terminal` is the path of the attempt's pseudo-terminal.
    pub fn new(
        access: &Access,
        has_view: bool,
        terminal: Option<&Path>,
        spared: &[i32],
    ) -> Result<Self> {
        Ok(Self {
            view: has_view.then(|| View::plan(access, terminal)).transpose()?,
            files: FileRules::plan(access, has_view)?,
            any_unix_socket: access.any_unix_socket,
            spared: spared.to_vec(),
            helper: None,
        })
    }

    /// For a program that works for the attempt's database, with no network.
    pub fn for_helper(
        helper: Helper,
        access: &Access,
        has_view: bool,
        spared: &[i32],
    ) -> Result<Self> {
        Ok(Self {
            helper: Some(helper),
            ..Self::new(access, has_view, None, spared)?
        })
    }

    pub fn weaknesses(&self) -> Vec<Weakness> {
        Weakness::all(Abi::current(), self.view.is_some(), self.any_unix_socket)
    }

    /// Comes first, since Landlock forbids mounts. `root` is what [`super::unshare`] gave.
    pub fn enter_view(&self, root: Option<OwnedFd>) -> Result<()> {
        if self.helper.is_some() {
            // Another user may have to pass through the mount points.
            rustix::process::umask(0o022.into());
        }
        match (&self.view, root) {
            (Some(view), Some(root)) => view.enter(root.as_fd()).context("cannot mount its files"),
            (None, None) => Ok(()),
            _ => bail!("the plan does not fit its namespaces"),
        }
    }

    /// For good, and for every process that this one starts. `streams` can be opened again.
    pub fn restrict(&self, streams: &[OwnedFd]) -> Result<Scheduling> {
        // First, since another user could not find the files.
        self.helper.iter().try_for_each(Helper::open_directory)?;
        self.files.enforce(streams).context("Landlock")?;
        let user = self.helper.as_ref().and_then(|helper| helper.user);
        drop_privileges(user).context("cannot give up its privileges")?;
        let filter = seccomp::plan(&Gaps {
            abi: Abi::current(),
            has_view: self.view.is_some(),
            refuse_unix_sockets: self.weaknesses().contains(&Weakness::UnixSocketsRefused),
            spared: &self.spared,
            only_listens: self.helper.is_some(),
        })?;
        seccompiler::apply_filter(&filter).context("seccomp")?;
        Scheduling::restrict().context("seccomp")
    }
}

fn drop_privileges(user: Option<(u32, u32)>) -> std::io::Result<()> {
    thread::set_no_new_privs(true)?;
    for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        // It fails past the last capability, or where there was no privilege to begin with.
        if thread::remove_capability_from_bounding_set(capability).is_err() {
            break;
        }
    }
    if let Some((uid, gid)) = user {
        let (uid, gid) = (uid.into(), gid.into());
        setgroups(&[])?;
        setresgid(gid, gid, gid)?;
        setresuid(uid, uid, uid)?;
    }
    // With no_new_privs, exec cannot add to these, even for uid 0.
    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    Ok(thread::set_capabilities(None, sets)?)
}
