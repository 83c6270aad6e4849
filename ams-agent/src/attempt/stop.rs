//! `ams stop`.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, kill_process};

use super::catalog::Catalog;
use crate::control::{self, ANSWER_TIMEOUT, Order, Reply};
use crate::enforcer::client::Link;
use crate::store::dossier;
use crate::store::layout::StateDir;
use crate::store::lock::is_live;
use crate::types::id::AttemptId;
use crate::types::record::Record;
use crate::util::progress::{wait_until, with_progress};

/// How long to wait for the work to be saved.
const STOP_TIMEOUT: Duration = Duration::from_secs(300);

/// Ends a running attempt, waits until its work is saved, and returns its final record.
pub fn stop(catalog: &Catalog, id: &AttemptId, link: &mut Link) -> Result<Record> {
    let mut is_told = false;
    let has_ended = with_progress("waiting for the work to be saved", || {
        wait_until(STOP_TIMEOUT, || {
            let is_running = is_live(&catalog.state, id)?;
            is_told = is_told || is_running && tell(&catalog.state, id)?;
            anyhow::Ok(!is_running)
        })
    })?;
    ensure!(
        has_ended,
        "{id} has not ended after {STOP_TIMEOUT:?}: see `ams show {id}` later"
    );
    let attempt = catalog.take(id)?;
    attempt.recover(link)?;
    Ok(attempt.record())
}

/// Returns the final record of an attempt whose command has ended.
pub fn wait_for_end(catalog: &Catalog, id: &AttemptId) -> Result<Record> {
    with_progress("waiting for the work to be saved", || {
        ends_within(&catalog.state, id, STOP_TIMEOUT)
    })?;
    Ok(catalog.ledger.lock().record(id)?)
}

fn ends_within(state: &StateDir, id: &AttemptId, limit: Duration) -> io::Result<bool> {
    wait_until(limit, || is_live(state, id).map(|is_running| !is_running))
}

/// False if nobody listens: it is only just starting, or is being finished.
fn tell(state: &StateDir, id: &AttemptId) -> Result<bool> {
    if state.dossier(id).exists() {
        let Some(pid) = dossier::supervisor(state, id) else {
            ensure!(
                ends_within(state, id, Duration::from_secs(5))?,
                "the supervisor of {id} is not visible from here: stop it where it runs"
            );
            return Ok(true);
        };
        return match kill_process(pid, Signal::USR1) {
            Ok(()) | Err(rustix::io::Errno::SRCH) => Ok(true),
            Err(error) => Err(error).context("its supervisor cannot be signalled"),
        };
    }
    // The socket closes when the attempt ends by itself, also in the middle of an order.
    let Ok(Some(pending)) = control::send(state, id, Order::Stop) else {
        return Ok(false);
    };
    match pending.reply(Instant::now() + ANSWER_TIMEOUT) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            log::warn!("the supervisor of {id} does not answer, so it is killed");
            pending.kill_supervisor()?;
            Ok(true)
        }
        reply => Ok(matches!(reply, Ok(Reply::Done))),
    }
}
