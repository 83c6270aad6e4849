//! For operators: logs, metrics and health.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use axum::Json;
use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header;
use prometheus_client::encoding::text::encode;
use schemars::JsonSchema;
use serde::Serialize;
use tracing::Instrument;
use tracing::level_filters::LevelFilter;

use super::error::{Code, Result};
use super::service::Service;
use super::tenant::Tenant;
use crate::util::text::inert;

pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const MAX_LOGGED_PATH: usize = 400;

/// One JSON object a line on stderr, down to the level that `AMS_LOG` names.
pub fn start_logging() -> anyhow::Result<()> {
    let level = std::env::var("AMS_LOG").map_or(Ok(LevelFilter::INFO), |level| level.parse());
    let logger = tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_target(false)
        .with_max_level(level.context("AMS_LOG")?)
        .with_writer(std::io::stderr)
        // It would report a closed stderr on stderr, and panic.
        .log_internal_errors(false);
    Ok(tracing::subscriber::set_global_default(logger.finish())?)
}

pub async fn watch(State(service): State<Arc<Service>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get().map(MatchedPath::as_str);
    let route = ("route", route.unwrap_or("none").to_owned());
    let tenant = request.extensions().get::<Arc<Tenant>>();
    let path: String = request.uri().path().chars().take(MAX_LOGGED_PATH).collect();
    let span = tracing::info_span!(
        "request",
        tenant = tenant.map(|tenant| &tenant.name),
        method = %request.method(),
        path = %inert(&path),
    );
    let start = Instant::now();
    let response = next.run(request).instrument(span.clone()).await;
    let (status, seconds) = (response.status().as_u16(), start.elapsed().as_secs_f64());
    span.in_scope(|| tracing::info!(status, seconds, "answered"));
    let labels = [route.clone(), ("status", status.to_string())];
    service.metrics.requests.get_or_create(&labels).inc();
    let durations = &service.metrics.durations;
    durations.get_or_create(&[route]).observe(seconds);
    response
}

pub async fn metrics(State(service): State<Arc<Service>>) -> Result<Response> {
    let mut text = String::new();
    encode(&mut text, &service.metrics.registry)
        .map_err(|error| Code::Internal.logged("the metrics cannot be written", error))?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

#[derive(JsonSchema, Serialize)]
pub struct Health {
    status: &'static str,
    version: &'static str,
}

pub async fn health(State(service): State<Arc<Service>>) -> Result<Json<Health>> {
    let asked = service.with_ledger(|ledger| Ok(ledger.request(Default::default())?));
    asked.await?;
    Ok(Json(Health {
        status: "ok",
        version: env!("CARGO_PKG_VERSION"),
    }))
}
