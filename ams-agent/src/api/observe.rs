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
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use schemars::JsonSchema;
use serde::Serialize;
use tracing::Instrument;
use tracing::level_filters::LevelFilter;

use super::error::{Code, Result};
use super::service::Service;
use super::tenant::Tenant;
use crate::types::record::Record;
use crate::util::text::inert;

pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const MAX_LOGGED_PATH: usize = 400;

type Labels<const N: usize> = [(&'static str, String); N];

/// No label names a tenant or a host, since `/metrics` asks for no token.
pub struct Metrics {
    registry: Registry,
    requests: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
    attempts: Family<Labels<1>, Counter>,
    denied: Counter,
    pub running: Gauge,
    pub connections: Gauge,
    pub evicted: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("ams");
        let all = &mut registry;
        let by_seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 10));
        let durations = Family::new_with_constructor(by_seconds);
        Self {
            requests: add(all, "http_requests", "Requests", Family::default()),
            durations: add(
                all,
                "http_request_duration_seconds",
                "Time to the answer's head",
                durations,
            ),
            attempts: add(all, "attempts", "Attempts that ended", Family::default()),
            denied: add(
                all,
                "denied",
                "Network refusals of ended attempts",
                Counter::default(),
            ),
            running: add(
                all,
                "attempts_running",
                "Attempts that this process follows",
                Gauge::default(),
            ),
            connections: add(
                all,
                "http_connections",
                "Open connections",
                Gauge::default(),
            ),
            evicted: add(
                all,
                "http_connections_evicted",
                "Connections closed to make room",
                Counter::default(),
            ),
            registry,
        }
    }

    pub fn count_attempt(&self, record: &Record) {
        let status = [("status", record.status.to_string())];
        self.attempts.get_or_create(&status).inc();
        for denied in &record.denied {
            self.denied.inc_by(denied.count);
        }
    }
}

fn add<M>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M
where
    M: prometheus_client::registry::Metric + Clone,
{
    registry.register(name, help, metric.clone());
    metric
}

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
