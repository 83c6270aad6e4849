//! Sandboxes that leave no record: a merge's checks, the doctor's probe, and the client of a kept fork.

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::builder::{Contents, Sandbox, shell, warn_of};
use super::confine::Weakness;
use super::helpers::Helpers;
use super::process::{Exit, Watcher};
use super::recorder::{Recorder, ReportMode};
use super::secrets;
use super::terminal::{Console, open_master};
use crate::database::fork::Fork;
use crate::enforcer::client::Client;
use crate::enforcer::protocol::Token;
use crate::policy::Effective;
use crate::types::record::{Denied, Status};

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
}

/// What `make_fork` gives is put into `fork`, also after an error.
pub async fn run(
    enforcer: Arc<Client>,
    token: Token,
    policy: &Effective,
    contents: Contents<'_>,
    work: Work<'_>,
    (fork, make_fork): (
        &mut Option<Fork>,
        impl AsyncFnOnce(&Helpers) -> Result<Option<Fork>>,
    ),
) -> Result<Ran> {
    let secrets = secrets::read(policy).await?;
    let (mut console, mode) = match work {
        Work::Scripts(_, mode) => (Console::on_stderr()?, mode),
        Work::DatabaseClient(_) => (
            Console::like_callers(None, open_master)?,
            ReportMode::AtExit,
        ),
    };
    let mut watcher = Watcher::new(None)?;
    let recorder = Recorder::start(None, mode);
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
            Work::Scripts(scripts, _) => Vec::from_iter(scripts.iter().map(|script| shell(script))),
            Work::DatabaseClient(arguments) => Vec::from_iter(
                sandbox
                    .fork
                    .as_ref()
                    .map(|fork| [&fork.client(), arguments].concat()),
            ),
        };
        anyhow::Ok((sandbox.run_all(&commands, &mut watcher).await?, weaknesses))
    };
    let ran = run.await;
    let closed = sandbox.close().await;
    *fork = closed.fork;
    console.output.drain().await;
    let (Exit { status, code }, weaknesses) = ran?;
    ensure!(
        status != Status::Interrupted,
        "the sandbox failed before the script had ended"
    );
    Ok(Ran {
        code,
        weaknesses,
        cgroup_is_left: closed.cgroup_is_left,
        denied: closed.denied,
    })
}
