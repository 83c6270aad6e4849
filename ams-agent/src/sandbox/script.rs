//! Commands that run confined like an attempt, but on ams's behalf and without a record: a merge's
//! gates, and the doctor's probe.

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;

use super::builder::{Sandbox, rules_of};
use super::confine::Confinement;
use super::environment::{Environment, Places};
use super::process::{End, Watcher};
use super::terminal::Streams;
use crate::database::fork;
use crate::enforcer::client::{Client, greet, link};
use crate::enforcer::protocol::Token;
use crate::policy::Effective;
use crate::store::events::{Journal, ReportMode};
use crate::store::layout::StateDir;
use crate::types::record::{Denied, Status};
use crate::util::runtime::runtime;

pub struct Gate<'a> {
    pub places: Places,
    pub script: &'a str,
    /// From [`new_token`]; stored beforehand, so that `ams gc` can find the cgroup.
    pub token: &'a str,
    pub variables: Vec<(String, String)>,
}

pub(super) struct Ran {
    pub end: End,
    pub confinement: Option<Confinement>,
    pub denied: Vec<Denied>,
}

pub fn new_token() -> Result<String> {
    Ok(Token::random()?.to_string())
}

/// Kills and removes the cgroup, if it is there and its enforcer is not.
pub fn reclaim_cgroup(token: &str) -> Result<bool> {
    let token = token
        .parse()
        .context("the stored name of a cgroup is malformed")?;
    // Looking needs no privileges, and spares most callers a password prompt.
    if crate::enforcer::root::is_surely_gone(token) {
        return Ok(false);
    }
    let greeted = greet(link::take()?, false);
    runtime()?.block_on(async {
        let enforcer = Client::new(greeted)?;
        let reclaimed = enforcer.reclaim(token).await?;
        enforcer.close().await.map(|()| reclaimed)
    })
}

/// Returns the script's exit code, as `ams run` would. Its output goes to stderr.
pub fn run_gate(policy: &Effective, state: &StateDir, gate: Gate) -> Result<u8> {
    let End { status, code } = run(policy, state, &gate, ReportMode::AtOnce)?.end;
    ensure!(
        status != Status::Interrupted,
        "the sandbox failed before the script had ended"
    );
    Ok(code)
}

pub fn shell(script: &str) -> [OsString; 3] {
    ["/bin/sh", "-c", script].map(OsString::from)
}

pub(super) fn run(
    policy: &Effective,
    state: &StateDir,
    gate: &Gate,
    report_mode: ReportMode,
) -> Result<Ran> {
    let (greeted, command) = (greet(link::take()?, true), shell(gate.script));
    let mut environment = Environment::build(policy, state, &gate.places, &command[0])?;
    environment.set(gate.variables.iter().cloned());
    runtime()?.block_on(async {
        let mut rules = rules_of(policy);
        if let Some(database) = &policy.database {
            fork::protect(database, &mut rules)
                .await
                .iter()
                .for_each(|line| log::warn!("{line}"));
        }
        let (_unchanging, rules) = watch::channel(Arc::new(rules));
        let journal = Journal::new(std::io::sink(), report_mode, false);
        let (mut streams, mut watcher) = (
            Streams::unattended(std::io::stderr(), None)?,
            Watcher::new(None)?,
        );
        let mut sandbox = Sandbox::open(greeted, gate.token.parse()?, policy).await?;
        let ran = async {
            sandbox
                .serve(policy, rules, &journal, &mut environment)
                .await?;
            watcher.limit(policy.limits.timeout);
            sandbox
                .run(&command, &environment, &mut streams, &mut watcher)
                .await
        };
        let (end, confinement) = (ran.await, sandbox.confinement);
        sandbox.close().await;
        streams.output.drain().await;
        let denied = journal.close().denied;
        Ok(Ran {
            end: end?,
            confinement,
            denied,
        })
    })
}
