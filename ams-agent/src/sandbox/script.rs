//! Sandboxes that leave no record: a merge's checks, the doctor's probe, and the client of a kept fork.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::builder::{Contents, Sandbox, shell, warn_of};
use super::confine::Weakness;
use super::dirs::{Dirs, name_scratch, remove_scratch};
use super::helpers::Helpers;
use super::process::{Exit, Watcher};
use super::recorder::{Recorder, ReportMode};
use super::secrets;
use super::terminal::{Console, open_master};
use crate::approvals::Grants;
use crate::database::fork::Fork;
use crate::enforcer::client::Client;
use crate::policy::Effective;
use crate::store::layout::StateDir;
use crate::store::manifest::Scratch;
use crate::types::record::{Denied, Status};
use crate::workspace::remove_tree;

#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// They have no input, and their output goes to stderr.
    Scripts(&'a [&'a str], ReportMode),
    /// With these arguments, on the caller's streams.
    DatabaseClient(&'a [OsString]),
}

pub struct Ran {
    /// Of the first script that failed, as `ams run` would give it.
    pub code: u8,
    pub weaknesses: Vec<Weakness>,
    pub cgroup_is_left: bool,
    pub denied: Vec<Denied>,
    /// What was held back until the commands had ended.
    pub lines: Vec<String>,
}

pub struct Ended {
    pub ran: Result<Ran>,
    /// It is still to be finished, also after an error.
    pub fork: Option<Fork>,
}

/// Call [`Self::create`], [`Self::run`], and [`Self::remove`] once nothing runs in it.
pub struct ScratchSandbox<'a> {
    state: &'a StateDir,
    live: PathBuf,
    scratch: Scratch,
    pub dirs: Dirs,
    pub variables: Vec<(&'static str, OsString)>,
}

impl<'a> ScratchSandbox<'a> {
    /// With an empty home beneath `live`. `note` gets the names of the rest before any of it exists.
    pub fn create(
        state: &'a StateDir,
        live: PathBuf,
        note: impl FnOnce(&Scratch) -> Result<()>,
    ) -> Result<Self> {
        let scratch = name_scratch(state)?;
        note(&scratch)?;
        Ok(Self {
            dirs: Dirs::create(&live, &scratch)?,
            variables: Vec::new(),
            state,
            live,
            scratch,
        })
    }

    /// It fails itself only before a fork is made.
    pub async fn run(
        &self,
        enforcer: Arc<Client>,
        policy: &Effective,
        grants: Option<Arc<Grants>>,
        work: Work<'_>,
        make_fork: impl AsyncFnOnce(&Helpers) -> Result<Option<Fork>>,
    ) -> Result<Ended> {
        let secrets = secrets::read(policy).await?;
        let (mut console, mode) = match work {
            Work::Scripts(_, mode) => (Console::on_stderr()?, mode),
            Work::DatabaseClient(_) => (
                Console::like_callers(None, open_master)?,
                ReportMode::AtExit,
            ),
        };
        let contents = Contents {
            state: self.state,
            dirs: &self.dirs,
            program: "/bin/sh".as_ref(),
            variables: self.variables.clone(),
            grants,
        };
        let mut watcher = Watcher::new(None)?;
        let (token, recorder) = (self.scratch.cgroup, Recorder::start(None, mode));
        let mut sandbox =
            Sandbox::open(enforcer, token, policy, &mut console, recorder, &watcher).await?;
        let run = async {
            let made = make_fork(&sandbox.helpers(&watcher).await?).await?;
            sandbox.fork = made;
            let weaknesses = sandbox.start(contents, secrets, &watcher).await?.weaknesses;
            if mode == ReportMode::AtOnce {
                warn_of(&weaknesses);
            }
            watcher.limit(policy.limits.timeout);
            let commands = match work {
                Work::Scripts(scripts, _) => {
                    Vec::from_iter(scripts.iter().map(|script| shell(script)))
                }
                Work::DatabaseClient(arguments) => Vec::from_iter(
                    sandbox
                        .fork
                        .as_ref()
                        .map(|fork| [&fork.client(), arguments].concat()),
                ),
            };
            let Exit { status, code } = sandbox.run_all(&commands, &mut watcher).await?;
            ensure!(
                status != Status::Interrupted,
                "the sandbox failed before the script had ended"
            );
            Ok((code, weaknesses))
        };
        let ran = run.await;
        let closed = sandbox.close().await;
        console.output.drain().await;
        Ok(Ended {
            ran: ran.map(|(code, weaknesses)| Ran {
                code,
                weaknesses,
                cgroup_is_left: closed.cgroup_is_left,
                denied: closed.denied,
                lines: closed.lines,
            }),
            fork: closed.fork,
        })
    }

    pub fn remove(self) -> Result<()> {
        remove_scratch(self.state, &self.live, &self.scratch)?;
        Ok(remove_tree(&self.live)?)
    }
}
