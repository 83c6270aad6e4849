//! Telling running attempts that a grant has changed, and waiting until they have the change.

use std::collections::BTreeMap;
use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::grants::{CHANGES, IN_FORCE};
use crate::control::{self, ANSWER_TIMEOUT, Order, Pending, Reply};
use crate::enforcer::client::Link;
use crate::enforcer::root::is_surely_gone;
use crate::store::layout::StateDir;
use crate::store::ledger::{Ledger, Request, RequestStatus};
use crate::store::lock::is_live;
use crate::store::manifest_file;
use crate::types::id::AttemptId;
use crate::util::progress::wait_until;
use crate::util::random::random_hex;

/// An attempt of the first release answers nothing, but reads the ledger five times a second.
const FIRST_RELEASE_DELAY: Duration = Duration::from_secs(1);
/// If the enforcer ends an attempt within this time, nobody is asked for a password.
const ENFORCER_TIMEOUT: Duration = Duration::from_secs(1);

/// Returns a line for each attempt that may not have the change. If the grant has ended, so do this
/// host's attempts that may hold it and cannot give it up.
pub fn announce(
    state: &StateDir,
    ledger: &Ledger,
    request: &Request,
    link: &mut Link,
) -> Result<Vec<String>> {
    let (start, mut has_old, mut asked) = (Instant::now(), false, Vec::new());
    for id in state.live_attempts()? {
        has_old |= state.dossier(&id).exists() && is_live(state, &id)?;
        asked.push((control::send(state, &id, Order::SyncGrants), id));
    }
    let mut silent = tell_other_hosts(ledger, request, &mut has_old)?;
    for (sent, id) in asked {
        let heard = hear(state, &id, sent, start + ANSWER_TIMEOUT);
        let settled = match heard {
            Ok(Heard::Done) => Ok(()),
            _ if !may_hold(state, &id, request) => Ok(()),
            Ok(Heard::Gone) if request.status == RequestStatus::Approved => Ok(()),
            Ok(Heard::Silence(_)) if request.status == RequestStatus::Approved => {
                Err(anyhow::anyhow!("it does not answer"))
            }
            Ok(Heard::Gone) => end(state, &id, None, link),
            Ok(Heard::Silence(pending)) => end(state, &id, Some(pending), link),
            Err(error) => Err(error),
        };
        if let Err(error) = settled {
            silent.push(format!("{id}: {error:#}; `ams stop {id}` ends it"));
        }
    }
    if has_old && request.status != RequestStatus::Rejected {
        sleep(FIRST_RELEASE_DELAY.saturating_sub(start.elapsed()));
    }
    Ok(silent)
}

enum Heard {
    /// It has the change, or no sandbox that could lack it.
    Done,
    Silence(Pending),
    /// Its supervisor has died. What it started may not have.
    Gone,
}

fn hear(
    state: &StateDir,
    id: &AttemptId,
    sent: io::Result<Option<Pending>>,
    deadline: Instant,
) -> Result<Heard> {
    let reply = match sent.transpose() {
        Some(Ok(pending)) => match pending.reply(deadline) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                return Ok(Heard::Silence(pending));
            }
            reply => Some(reply),
        },
        Some(Err(error)) => Some(Err(error)),
        None => None,
    };
    match reply {
        Some(Ok(Reply::Failed(why))) => bail!(why),
        Some(Ok(_)) => Ok(Heard::Done),
        // Unless it has ended meanwhile, and closed its socket.
        Some(Err(error)) if !matches!(control::send(state, id, Order::SyncGrants), Ok(None)) => {
            Err(error).context("it does not answer")
        }
        // Whoever is recovering it holds its lock, and may not have ended its processes yet.
        _ if !is_live(state, id)? || control::is_abandoned(state, id)? => Ok(Heard::Gone),
        _ => Ok(Heard::Done),
    }
}

fn may_hold(state: &StateDir, id: &AttemptId, request: &Request) -> bool {
    // When in doubt, it does.
    let Ok(Some(manifest)) = manifest_file::read(state, id) else {
        return true;
    };
    request.may_have_reached(&manifest.asker())
}

/// Ends its processes, and leaves its work to recovery.
fn end(state: &StateDir, id: &AttemptId, silent: Option<Pending>, link: &mut Link) -> Result<()> {
    if let Some(pending) = &silent {
        pending.kill_supervisor().context("it does not answer")?;
    }
    let scratch = manifest_file::read(state, id)?.and_then(|manifest| manifest.scratch);
    let cgroup = scratch.map(|scratch| scratch.cgroup);
    let left = cgroup.filter(|cgroup| !is_surely_gone(*cgroup));
    if let Some(cgroup) = left {
        wait_until(ENFORCER_TIMEOUT, || anyhow::Ok(is_surely_gone(cgroup)))?;
        link.reclaim(cgroup)
            .context("its supervisor is gone, and its processes cannot be ended")?;
    }
    let why = match (silent, left) {
        (Some(_), _) => "did not answer",
        (None, Some(_)) => "had lost its supervisor",
        (None, None) => return Ok(()),
    };
    log::warn!("{id} {why}, so it is ended: `ams gc` saves its work");
    Ok(())
}

/// Returns a line for each of their attempts that has not answered.
fn tell_other_hosts(ledger: &Ledger, request: &Request, has_old: &mut bool) -> Result<Vec<String>> {
    let mut silent = Vec::new();
    let Some(mut answers) = ledger.listen(IN_FORCE)? else {
        return Ok(silent);
    };
    let change = random_hex::<8>()?;
    ledger.notify(CHANGES, &change)?;
    let mut awaited = BTreeMap::new();
    for (record, host) in ledger.unfinished_elsewhere(request.asker.tenant.as_deref())? {
        match record.confinement {
            Some(_) => drop(awaited.insert(
                format!("{change} {}", record.attempt_id),
                (record.attempt_id, host),
            )),
            None => *has_old = true,
        }
    }
    wait_until(ANSWER_TIMEOUT, || {
        while let Ok(answer) = answers.try_recv() {
            awaited.remove(&answer);
        }
        anyhow::Ok(awaited.is_empty())
    })?;
    for (id, host) in awaited.into_values() {
        if !ledger.record(&id)?.status.is_final() {
            silent.push(format!(
                "the host {host} does not answer for {id}: `ams stop {id}` there ends it"
            ));
        }
    }
    Ok(silent)
}
