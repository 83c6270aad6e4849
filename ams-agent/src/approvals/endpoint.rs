//! `AMS_ENDPOINT`: where an attempt reads its refusals, files requests and reads the answers. It has no way to approve.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use bytes::Bytes;
use http::StatusCode;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::grants::Grants;
use super::requests::{self, RequestError};
use crate::enforcer::client::{Filter, PrivateListener};
use crate::store::ledger::{LedgerError, Request, RequestStatus};
use crate::types::event::Event;

const MAX_BYTES: usize = 16 << 10;
const MAX_CONNECTIONS: usize = 16;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(100);

/// The enforcer gathers the kernel's decisions for less than this before it hands them on.
const EVENTS_ARRIVE: Duration = Duration::from_millis(150);

/// Gives the attempt's latest refusals.
pub type Refusals = Arc<dyn Fn() -> Vec<Event> + Send + Sync>;

#[derive(Deserialize, Serialize)]
pub(super) struct Ask {
    pub rule: String,
    pub reason: String,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Rejection {
    error: String,
    pub message: String,
}

/// Returns the endpoint's URL.
pub async fn serve(
    grants: Arc<Grants>,
    refusals: Refusals,
    filter: Arc<dyn Filter>,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<String> {
    let listener = PrivateListener::open(filter).await;
    let listener = listener.context("the review gate cannot listen on loopback")?;
    let url = format!("http://{}", listener.address());
    tasks.spawn(accept(listener, grants, refusals));
    Ok(url)
}

async fn accept(listener: PrivateListener, grants: Arc<Grants>, refusals: Refusals) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(AFTER_ACCEPT_ERROR).await;
            continue;
        };
        // Built here, since most attempts never ask.
        let refusals = refusals.clone();
        let latest = move || async move {
            tokio::time::sleep(EVENTS_ARRIVE).await;
            Json(refusals())
        };
        let router = Router::new()
            .route("/refusals", get(latest))
            .route("/requests", get(list).post(file))
            .fallback(async || {
                reject(
                    StatusCode::NOT_FOUND,
                    "not_found",
                    "the routes are /requests and /refusals",
                )
            })
            .layer(DefaultBodyLimit::max(MAX_BYTES))
            .with_state(grants.clone());
        let connection = hyper::server::conn::http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(MAX_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
        connections.spawn(tokio::time::timeout(ANSWER_TIMEOUT, connection));
        if connections.len() == MAX_CONNECTIONS {
            connections.join_next().await;
        }
    }
}

async fn file(State(grants): State<Arc<Grants>>, body: Bytes) -> Response {
    let Ok(ask) = serde_json::from_slice::<Ask>(&body) else {
        let shape = r#"send JSON such as {"rule": "api.example.com", "reason": "why"}"#;
        return reject(StatusCode::BAD_REQUEST, "invalid_request", shape);
    };
    if let Ok(rule) = ask.rule.parse()
        && let Some(why) = grants.why_ungrantable(&rule).await
    {
        return reject(StatusCode::FORBIDDEN, "cannot_be_granted", why);
    }
    let asker = grants.asker.clone();
    let filed = grants
        .ledger
        .run(move |ledger| requests::file(ledger, asker, &ask.rule, &ask.reason));
    match filed.await {
        Ok(request) => (StatusCode::CREATED, Json(request.without_host_path())).into_response(),
        Err(error) => failure(&error),
    }
}

async fn list(State(grants): State<Arc<Grants>>) -> Response {
    let asker = grants.asker.clone();
    let requests = match grants
        .ledger
        .run(move |ledger| ledger.requests_of(&asker))
        .await
    {
        Ok(requests) => requests,
        Err(error) => return failure(&error.into()),
    };
    // Whoever reads "approved" retries at once, so it is told only when that will work.
    let is_approved = |request: &Request| request.status == RequestStatus::Approved;
    let in_force = match requests.iter().any(is_approved) {
        true => grants.sync().await.ok(),
        false => None,
    };
    let view = |mut request: Request| {
        if is_approved(&request)
            && !in_force
                .as_ref()
                .is_some_and(|ids| ids.contains(&request.id))
        {
            request.status = RequestStatus::Pending;
        }
        request.without_host_path()
    };
    Json(requests.into_iter().map(view).collect::<Vec<_>>()).into_response()
}

fn failure(error: &RequestError) -> Response {
    match error {
        RequestError::Ledger(LedgerError::TooManyRequests(_)) => {
            reject(StatusCode::TOO_MANY_REQUESTS, "too_many_requests", error)
        }
        // Its message may name a host path or the ledger's server.
        RequestError::Ledger(_) => reject(
            StatusCode::SERVICE_UNAVAILABLE,
            "unavailable",
            "the ledger does not answer: try again",
        ),
        _ => reject(StatusCode::BAD_REQUEST, "invalid_request", error),
    }
}

fn reject(status: StatusCode, code: &str, message: impl ToString) -> Response {
    let (error, message) = (code.to_owned(), message.to_string());
    (status, Json(Rejection { error, message })).into_response()
}
