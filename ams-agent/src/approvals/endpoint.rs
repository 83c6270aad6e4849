//! `AMS_ENDPOINT`: where an attempt files requests and reads the answers. It has no way to approve.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use bytes::Bytes;
use http::StatusCode;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinSet;

use super::grants::Shared;
use super::requests::{self, RequestError};
use crate::enforcer::client::PrivateListener;
use crate::rules::Rule;
use crate::store::ledger::{Request, RequestStatus};

const MAX_BYTES: usize = 16 << 10;
const MAX_CONNECTIONS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(30);
const AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(100);

#[derive(Deserialize, Serialize)]
pub(super) struct Ask {
    pub rule: String,
    pub reason: String,
}

pub(super) async fn serve(listener: PrivateListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(AFTER_ACCEPT_ERROR).await;
            continue;
        };
        // Built here, since most attempts never ask.
        let router = Router::new()
            .route("/requests", get(list).post(file))
            .fallback(async || {
                refusal(
                    StatusCode::NOT_FOUND,
                    "not_found",
                    "the only route is /requests",
                )
            })
            .layer(DefaultBodyLimit::max(MAX_BYTES))
            .with_state(shared.clone());
        let connection = hyper::server::conn::http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(MAX_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
        connections.spawn(tokio::time::timeout(PATIENCE, connection));
        if connections.len() == MAX_CONNECTIONS {
            connections.join_next().await;
        }
    }
}

async fn file(State(shared): State<Arc<Shared>>, body: Bytes) -> Response {
    let Ok(ask) = serde_json::from_slice::<Ask>(&body) else {
        let shape = r#"send JSON such as {"rule": "api.example.com", "reason": "why"}"#;
        return refusal(StatusCode::BAD_REQUEST, "invalid_request", shape);
    };
    if let Some(why) = ask
        .rule
        .parse()
        .ok()
        .and_then(|rule| futile(&shared, &rule))
    {
        return refusal(StatusCode::FORBIDDEN, "cannot_be_granted", why);
    }
    let filed = shared.with_ledger(move |ledger, asker| {
        requests::file(ledger, asker.clone(), &ask.rule, &ask.reason)
    });
    match filed.await {
        Ok(request) => (StatusCode::CREATED, Json(request.without_host_path())).into_response(),
        Err(error) => failure(&error),
    }
}

async fn list(State(shared): State<Arc<Shared>>) -> Response {
    let view = |mut request: Request| {
        // Whoever reads "approved" retries at once, so it is told only when that will work.
        if request.status == RequestStatus::Approved
            && !shared.settled.borrow().contains(&request.id)
        {
            request.status = RequestStatus::Pending;
        }
        request.without_host_path()
    };
    match shared
        .with_ledger(|ledger, asker| Ok(ledger.requests_of(asker)?))
        .await
    {
        Ok(requests) => Json(requests.into_iter().map(view).collect::<Vec<_>>()).into_response(),
        Err(error) => failure(&error),
    }
}

/// Why approving this rule would change nothing.
fn futile(shared: &Shared, rule: &Rule) -> Option<String> {
    if !shared.can_apply(rule) {
        let host = rule.target();
        return Some(format!(
            "methods and paths cannot be added for {host} while an attempt runs: ask for the whole host"
        ));
    }
    let denial = shared.base.denial_of(rule)?;
    Some(format!("no approval can open {rule}: {}", denial.reason))
}

fn failure(error: &RequestError) -> Response {
    match error {
        RequestError::TooMany => refusal(StatusCode::TOO_MANY_REQUESTS, "too_many_requests", error),
        // Its message may name a host path or the ledger's server.
        RequestError::Ledger(_) => refusal(
            StatusCode::SERVICE_UNAVAILABLE,
            "unavailable",
            "the ledger does not answer: try again",
        ),
        _ => refusal(StatusCode::BAD_REQUEST, "invalid_request", error),
    }
}

fn refusal(status: StatusCode, code: &str, message: impl ToString) -> Response {
    (
        status,
        Json(json!({"error": code, "message": message.to_string()})),
    )
        .into_response()
}
