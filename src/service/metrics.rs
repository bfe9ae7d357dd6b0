//! Prometheus metrics. Every label value comes from the code or the config file, never from a caller.

use std::{fmt, time::Duration};

use prometheus_client::{
    encoding::{EncodeLabelSet, EncodeMetric, MetricEncoder, text},
    metrics::{MetricType, counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::{output, store::StoreMetrics};

const SECONDS: [f64; 12] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 15.0, 120.0, 1800.0];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Request {
    operation: &'static str,
    status: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Decision {
    operation: &'static str,
    result: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Action {
    action: String,
    result: &'static str,
}

pub struct Metrics {
    registry: Registry,
    requests: Family<Request, Counter>,
    durations: Family<[(&'static str, &'static str); 1], Histogram>,
    decisions: Family<Decision, Counter>,
    actions: Family<Action, Counter>,
    pub held: Gauge,
    pub store: StoreMetrics,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut metrics = Self {
            registry: Registry::default(),
            requests: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(SECONDS)),
            decisions: Family::default(),
            actions: Family::default(),
            held: Gauge::default(),
            store: StoreMetrics::default(),
        };
        // The name that existing dashboards use.
        metrics.registry.register("portal_actions", "Dispatched actions, by result", metrics.actions.clone());
        let weir = metrics.registry.sub_registry_with_prefix("weir");
        weir.register("requests", "Calls, by how they ended", metrics.requests.clone());
        weir.register(
            "request_duration_seconds",
            "Time to the answer, waits included",
            metrics.durations.clone(),
        );
        weir.register("decisions", "What callers were told", metrics.decisions.clone());
        weir.register("held_requests", "Requests that are waiting now", metrics.held.clone());
        let StoreMetrics { script_calls, errors, polling_nodes } = metrics.store.clone();
        weir.register("script_calls", "Script runs; one can decide many calls", script_calls);
        weir.register("redis_errors", "Round trips and script runs that failed", errors);
        weir.register("polling_nodes", "Redis nodes whose notifications do not arrive", polling_nodes);
        weir.register("output_dropped", "Lines that a stalled or closed reader missed", DroppedLines);
        metrics
    }
}

/// Reads the counts that `output` keeps, since it runs before there are metrics.
#[derive(Debug)]
struct DroppedLines;

impl EncodeMetric for DroppedLines {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let mut streams = output::dropped().into_iter();
        streams.try_for_each(|(stream, lines)| lines.encode(encoder.encode_family(&[("stream", stream)])?))
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Counter
    }
}

impl Metrics {
    pub fn request(&self, operation: &'static str, status: u16, took: Duration) {
        self.requests.get_or_create(&Request { operation, status }).inc();
        self.durations.get_or_create(&[("operation", operation)]).observe(took.as_secs_f64());
    }

    pub fn decision(&self, operation: &'static str, result: &'static str) {
        self.decisions.get_or_create(&Decision { operation, result }).inc();
    }

    pub fn action(&self, action: &str, result: &'static str) {
        self.actions.get_or_create(&Action { action: action.to_owned(), result }).inc();
    }

    pub fn render(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("a String takes any write");
        page
    }
}
