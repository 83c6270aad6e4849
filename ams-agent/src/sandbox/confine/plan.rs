//! One sandbox's confinement, as data, and the order in which it is applied.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, bail};
use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

use super::access::Access;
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
        })
    }

    pub fn weaknesses(&self) -> Vec<Weakness> {
        Weakness::all(Abi::current(), self.view.is_some(), self.any_unix_socket)
    }

    /// Comes first, since Landlock forbids mounts. `root` is what [`super::unshare`] gave.
    pub fn enter_view(&self, root: Option<OwnedFd>) -> Result<()> {
        match (&self.view, root) {
            (Some(view), Some(root)) => view.enter(root.as_fd()).context("cannot mount its files"),
            (None, None) => Ok(()),
            _ => bail!("the plan does not fit its namespaces"),
        }
    }

    /// For good, and for every process that this one starts. `streams` can be opened again.
    pub fn restrict(&self, streams: &[OwnedFd]) -> Result<Scheduling> {
        drop_privileges().context("cannot give up its privileges")?;
        self.files.enforce(streams).context("Landlock")?;
        let filter = seccomp::plan(&Gaps {
            abi: Abi::current(),
            has_view: self.view.is_some(),
            refuse_unix_sockets: self.weaknesses().contains(&Weakness::UnixSocketsRefused),
            spared: &self.spared,
        })?;
        seccompiler::apply_filter(&filter).context("seccomp")?;
        Scheduling::restrict().context("seccomp")
    }
}

fn drop_privileges() -> Result<(), Errno> {
    thread::set_no_new_privs(true)?;
    for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        // It fails past the last capability, or where there was no privilege to begin with.
        if thread::remove_capability_from_bounding_set(capability).is_err() {
            break;
        }
    }
    // With no_new_privs, exec cannot add to these, even for uid 0.
    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    thread::set_capabilities(None, sets)
}
