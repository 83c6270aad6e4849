//! What `/metrics` counts.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::types::record::Record;

type Labels<const N: usize> = [(&'static str, String); N];

/// No label names a tenant or a host, since `/metrics` asks for no token.
pub struct Metrics {
    pub registry: Registry,
    pub requests: Family<Labels<2>, Counter>,
    pub durations: Family<Labels<1>, Histogram>,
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
        let (name, help) = ("http_request_duration_seconds", "Time to the answer's head");
        let requests = add(all, "http_requests", "Requests");
        all.register(name, help, durations.clone());
        Self {
            requests,
            durations,
            attempts: add(all, "attempts", "Attempts that ended"),
            denied: add(all, "denied", "Network refusals of ended attempts"),
            running: add(
                all,
                "attempts_running",
                "Attempts that this process follows",
            ),
            connections: add(all, "http_connections", "Open connections"),
            evicted: add(
                all,
                "http_connections_evicted",
                "Connections closed to make room",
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

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}
