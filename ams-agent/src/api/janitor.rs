//! Finishes the attempts that lost their supervisor, or could not file their record.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::error::Code;
use super::service::Service;
use super::supervisor::log_line;
use crate::store::lock::orphans;

const LOOK_EVERY: Duration = Duration::from_secs(5);
/// Between tries at the same attempts, which `ams gc` could not finish.
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// How long evidence is kept is the operator's choice, made with `ams gc`.
const KEEP_EVIDENCE: &str = "--older-than=100years";

pub async fn run(service: Arc<Service>) {
    let mut tried = (Vec::new(), Instant::now());
    loop {
        let state = service.state.clone();
        let found = service.with_ledger(move |ledger| {
            let unread = |error| Code::Unavailable.logged("the ledger cannot be used", error);
            orphans(&state, ledger).map_err(unread)
        });
        let found = found.await.unwrap_or_default();
        if !found.is_empty() && (found != tried.0 || tried.1.elapsed() > RETRY_AFTER) {
            collect(&service).await;
            tried = (found, Instant::now());
        }
        let _ = timeout(LOOK_EVERY, service.wake_janitor.notified()).await;
    }
}

async fn collect(service: &Service) {
    tracing::warn!("running `ams gc` for attempts that were left unfinished");
    match service.ams("gc").arg(KEEP_EVIDENCE).output().await {
        Ok(said) => [said.stdout, said.stderr]
            .iter()
            .for_each(|text| String::from_utf8_lossy(text).lines().for_each(log_line)),
        Err(error) => tracing::error!(%error, "`ams gc` cannot be started"),
    }
}
