//! Attempts' records, and stopping one.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::response::Response;
use http::request::Parts;

use super::error::{ApiError, Code, Result, no_such_attempt};
use super::input::{Paging, Query, path_part};
use super::runs::OwnRun;
use super::service::{Service, blocking};
use crate::attempt::{self, Catalog};
use crate::enforcer::client::Link;
use crate::store::layout::Evidence;
use crate::store::ledger;
use crate::types::id::AttemptId;
use crate::types::record::Record;

/// The attempt that the path names, if it is of that run, and the run is the caller's.
#[derive(Clone)]
pub struct OwnAttempt {
    pub record: Record,
    pub service: Arc<Service>,
}

impl FromRequestParts<Arc<Service>> for OwnAttempt {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let OwnRun(_, run) = OwnRun::from_request_parts(parts, service).await?;
        let id = path_part::<AttemptId>(parts, "attempt_id").await;
        let id = id.filter(|id| id.run == run.id);
        let record = service.record(&id.ok_or_else(no_such_attempt)?).await?;
        let service = service.clone();
        Ok(Self { record, service })
    }
}

impl OwnAttempt {
    /// Servers share the ledger, but each keeps its own attempts' files.
    pub fn evidence(&self) -> Result<Evidence> {
        let evidence = Some(self.service.state.evidence(&self.record.attempt_id));
        evidence.filter(|kept| kept.root().exists()).ok_or_else(|| {
            Code::NotOnThisHost.because(
                "this server has only the record: ask the one that ran the attempt, \
                 unless its evidence has been cleared",
            )
        })
    }
}

pub async fn show(attempt: OwnAttempt) -> Json<Record> {
    Json(attempt.record)
}

pub async fn list(
    State(service): State<Arc<Service>>,
    OwnRun(_, run): OwnRun,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let page = service.with_ledger(move |ledger| {
        Ok(ledger.list(&ledger::Query {
            run: Some(&run.id),
            oldest_first: true,
            after: Some(paging.after.into()),
            limit: Some(paging.limit),
            ..Default::default()
        })?)
    });
    let page = page.await?;
    Ok(paging.page(&page.records, page.next))
}

pub async fn stop(attempt: OwnAttempt) -> Result<Json<Record>> {
    if attempt.record.status.is_final() {
        return Ok(Json(attempt.record));
    }
    attempt.evidence()?;
    let OwnAttempt { record, service } = attempt;
    blocking(move || {
        // It waits for the work to be saved, so it takes none of the shared connections.
        let catalog = Catalog::open(service.state.clone(), service.ledger_url.clone());
        let id = &record.attempt_id;
        let stopped = catalog.and_then(|catalog| attempt::stop(&catalog, id, &mut Link::default()));
        let failed = |error| Code::Unavailable.logged("the attempt could not be stopped", error);
        stopped.map(Json).map_err(failed)
    })
    .await
}
