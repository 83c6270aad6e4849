//! Telling running attempts that a grant has changed, and waiting until they have the change.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::grants::{CHANGES, IN_FORCE};
use crate::control::{self, Order, Reply};
use crate::store::layout::StateDir;
use crate::store::ledger::{Ledger, Request};
use crate::store::lock::is_live;
use crate::util::progress::wait_until;
use crate::util::random::random_hex;

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// An attempt of the first release answers nothing, but reads the ledger five times a second.
const FIRST_RELEASE_HAS_IT: Duration = Duration::from_secs(1);

/// Returns a line for each attempt that may not have the change.
pub fn announce(state: &StateDir, ledger: &Ledger, request: &Request) -> Result<Vec<String>> {
    let (start, mut silent, mut has_old) = (Instant::now(), Vec::new(), false);
    let deadline = start + ANSWER_WITHIN;
    let mut asked = Vec::new();
    for id in state.live_attempts()? {
        match control::send(state, &id, Order::SyncGrants).transpose() {
            Some(sent) => asked.push((id, sent)),
            // It has no sandbox yet, or none any more.
            None => has_old |= state.dossier(&id).exists() && is_live(state, &id)?,
        }
    }
    if let Some(mut answers) = ledger.listen(IN_FORCE)? {
        let change = random_hex::<8>()?;
        ledger.notify(CHANGES, &change)?;
        let mut awaited = BTreeMap::new();
        for (record, host) in ledger.unfinished_elsewhere(request.asker.tenant.as_deref())? {
            match record.confinement {
                Some(_) => drop(awaited.insert(
                    format!("{change} {}", record.attempt_id),
                    (record.attempt_id, host),
                )),
                None => has_old = true,
            }
        }
        wait_until(ANSWER_WITHIN, || {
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
    }
    for (id, sent) in asked {
        let why = match sent.and_then(|pending| pending.reply(deadline)) {
            Ok(Reply::Failed(why)) => format!("failed: {why}"),
            // Unless it has ended meanwhile, and closed its socket.
            Err(_) if !matches!(control::send(state, &id, Order::SyncGrants), Ok(None)) => {
                "does not answer".to_owned()
            }
            _ => continue,
        };
        silent.push(format!("{id} {why}; `ams stop {id}` ends it"));
    }
    if has_old {
        sleep(FIRST_RELEASE_HAS_IT.saturating_sub(start.elapsed()));
    }
    Ok(silent)
}
