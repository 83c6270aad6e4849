//! A tenant asks for a rule, and reads the answers. Only the operator's command line can give one.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use http::StatusCode;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::{Code, Result};
use super::input::{Object, Paging, Query};
use super::service::Service;
use super::tenant::Caller;
use crate::approvals::{self, RequestError};
use crate::store::ledger::{Asker, LedgerError, Request, RequestStatus};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRequest {
    /// A rule as a policy writes it.
    #[schemars(example = &"api.example.com")]
    rule: String,
    /// What it is for, in a sentence or two.
    #[schemars(example = &"The tests call it.")]
    reason: String,
}

/// A request as its tenant sees it: without the host's paths and the operator's name.
#[derive(JsonSchema, Serialize)]
#[schemars(rename = "Request")]
pub struct Filed {
    id: String,
    rule: String,
    reason: String,
    status: RequestStatus,
    tenant: Option<String>,
    /// Set if one of the tenant's attempts filed it.
    attempt_id: Option<String>,
    #[schemars(with = "String")]
    requested_at: Timestamp,
    #[schemars(with = "Option<String>")]
    decided_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    expires_at: Option<Timestamp>,
    /// The operator's words.
    note: Option<String>,
}

impl From<Request> for Filed {
    fn from(mut request: Request) -> Self {
        Self {
            id: request.id.to_string(),
            rule: request.rule.to_string(),
            reason: request.reason,
            status: request.status,
            tenant: request.asker.tenant,
            attempt_id: request.asker.attempt_id.map(|id| id.to_string()),
            requested_at: request.requested_at,
            decided_at: request.decided_at,
            expires_at: request.expires_at,
            note: request.decisions.pop().and_then(|last| last.note),
        }
    }
}

pub async fn file(
    State(service): State<Arc<Service>>,
    Caller(tenant): Caller,
    Object(new): Object<NewRequest>,
) -> Result<(StatusCode, Json<Filed>)> {
    let asker = Asker {
        tenant: Some(tenant.name.clone()),
        ..Asker::default()
    };
    let filed = service.with_ledger(move |ledger| {
        approvals::file(ledger, asker, &new.rule, &new.reason).map_err(|error| match error {
            RequestError::Ledger(LedgerError::TooManyRequests(_)) => {
                Code::TooManyRequests.because(error)
            }
            RequestError::Ledger(error) => error.into(),
            _ => Code::InvalidRequest.because(error),
        })
    });
    Ok((StatusCode::CREATED, Json(filed.await?.into())))
}

pub async fn list(
    State(service): State<Arc<Service>>,
    Caller(tenant): Caller,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let Paging { after, limit } = paging;
    let page = service
        .with_ledger(move |ledger| Ok(ledger.requests_of_tenant(&tenant.name, after, limit)?));
    let (requests, has_more) = page.await?;
    let requests: Vec<_> = requests.into_iter().map(Filed::from).collect();
    Ok(paging.counted_page(&requests, has_more))
}
