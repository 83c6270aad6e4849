//! Commands that run confined like an attempt, but on ams's behalf and without a record: a merge's
//! gates, and the doctor's probe.

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;

use super::console::Streams;
use super::journal::{Journal, Telling};
use super::sandbox::{Sandbox, rules_of};
use super::surroundings::{Places, Surroundings};
use super::watch::{End, Watcher};
use super::{fork, runtime};
use crate::confine::Confinement;
use crate::enforcer::client::{Client, greet};
use crate::enforcer::link;
use crate::enforcer::protocol::Token;
use crate::model::record::{Denied, Status};
use crate::model::state::StateDir;
use crate::model::text::say;
use crate::policy::Effective;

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
    if crate::enforcer::is_surely_gone(token) {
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
    let End { status, code } = run(policy, state, &gate, Telling::AtOnce)?.end;
    ensure!(
        status != Status::Interrupted,
        "the sandbox failed before the script had ended"
    );
    Ok(code)
}

pub(super) fn shell(script: &str) -> [OsString; 3] {
    ["/bin/sh", "-c", script].map(OsString::from)
}

pub(super) fn run(
    policy: &Effective,
    state: &StateDir,
    gate: &Gate,
    telling: Telling,
) -> Result<Ran> {
    let (greeted, command) = (greet(link::take()?, true), shell(gate.script));
    let mut surroundings = Surroundings::build(policy, state, &gate.places, &command[0])?;
    surroundings.set(gate.variables.iter().cloned());
    runtime()?.block_on(async {
        let mut rules = rules_of(policy);
        if let Some(database) = &policy.database {
            fork::protect(database, &mut rules)
                .await
                .iter()
                .for_each(say);
        }
        let (_unchanging, rules) = watch::channel(Arc::new(rules));
        let journal = Journal::new(std::io::sink(), telling, false);
        let (mut streams, mut watcher) = (
            Streams::unattended(std::io::stderr(), None)?,
            Watcher::new(None)?,
        );
        let mut sandbox = Sandbox::open(greeted, gate.token.parse()?, policy).await?;
        let ran = async {
            sandbox
                .serve(policy, rules, &journal, &mut surroundings)
                .await?;
            watcher.limit(policy.limits.timeout);
            sandbox
                .run(&command, &surroundings, &mut streams, &mut watcher)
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
