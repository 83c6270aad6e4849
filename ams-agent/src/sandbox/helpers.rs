//! Starts the helpers of a database fork, each confined apart from the attempt's commands.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use rustix::thread::{CapabilitySet, capabilities};

use super::confine::{Helper, Plan};
use super::init::Init;
use crate::database::helper::{Launch, Launcher, Process};
use crate::enforcer::client::Client;

/// The default one has no cgroup, and serves where no attempt runs.
#[derive(Default)]
pub struct Helpers<'a> {
    /// The enforcer of the attempt's cgroup, and that cgroup's directory if it gave one.
    pub(super) cgroup: Option<(&'a Client, Option<BorrowedFd<'a>>)>,
    pub(super) spared: Vec<i32>,
}

impl Launcher for Helpers<'_> {
    fn launch<'a>(&'a self, launch: Launch<'a>) -> LocalBoxFuture<'a, Result<Process>> {
        Box::pin(async move {
            let mut init = Init::start(false)?;
            // A user namespace would hold no other uid to change to.
            let may_unshare = launch.user.is_none()
                || capabilities(None)?
                    .effective
                    .contains(CapabilitySet::SYS_ADMIN);
            let has_view = init.begin(may_unshare).await?;
            let (helper, access) = Helper::new(launch.directory, launch.readable, launch.user)?;
            let spared = [&self.spared[..], &[rustix::process::getpid().as_raw_pid()]].concat();
            init.confine(
                Plan::for_helper(helper, &access, has_view, &spared)?,
                "/".as_ref(),
                &[],
            )
            .await?;
            init.enter(self.cgroup.and_then(|(_, directory)| directory))
                .await?;
            if let Some((enforcer, _)) = self.cgroup {
                enforcer.admit(init.pidfd.as_fd(), None).await?;
            }
            let (input, variables) = (
                File::open("/dev/null")?,
                BTreeMap::from([("LC_ALL".into(), "C".into())]),
            );
            let streams = [input.as_fd(), launch.output.as_fd(), launch.output.as_fd()];
            Ok(Process::of(
                init.spawn(&launch.command, &variables, &streams, false)
                    .await?,
            )?)
        })
    }
}
