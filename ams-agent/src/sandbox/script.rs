//! Scripts that run in a sandbox on ams's behalf, with no input and no record: a merge's checks, and
//! the doctor's probe.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::builder::{Contents, Sandbox, shell, warn_of};
use super::confine::Weakness;
use super::helpers::Helpers;
use super::process::{Exit, Watcher};
use super::recorder::{Recorder, ReportMode};
use super::secrets;
use super::terminal::Console;
use crate::database::fork::Fork;
use crate::enforcer::client::Client;
use crate::enforcer::protocol::Token;
use crate::policy::Effective;
use crate::types::record::{Denied, Status};

pub struct Ran {
    /// Of the first script that failed, as `ams run` would give it.
    pub code: u8,
    pub weaknesses: Vec<Weakness>,
    pub cgroup_is_left: bool,
    pub denied: Vec<Denied>,
}

/// Their output goes to stderr. What `make_fork` gives is put into `fork`, also after an error.
pub async fn run(
    enforcer: Arc<Client>,
    token: Token,
    policy: &Effective,
    contents: Contents<'_>,
    scripts: &[&str],
    mode: ReportMode,
    (fork, make_fork): (
        &mut Option<Fork>,
        impl AsyncFnOnce(&Helpers) -> Result<Option<Fork>>,
    ),
) -> Result<Ran> {
    let secrets = secrets::read(policy).await?;
    let (mut console, mut watcher) = (Console::on_stderr()?, Watcher::new(None)?);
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
        let commands: Vec<_> = scripts.iter().map(|script| shell(script)).collect();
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
