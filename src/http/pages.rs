//! The GET endpoints. They need no token, and show no tenant's data.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, header},
    response::IntoResponse,
    routing::get,
};
use bytes::Bytes;
use utoipa_swagger_ui::SwaggerUi;

use super::{console, openapi, reply::json_response};
use crate::{
    error::{Error, Result},
    service::Service,
};

pub fn router(service: Arc<Service>) -> Router {
    let document = Bytes::from(openapi::document().to_string());
    let viewer = utoipa_swagger_ui::Config::from("../openapi.json").validator_url("none").use_base_layout();
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(async move || json_response(document)))
        .with_state(service)
        .merge(console::router())
        .merge(SwaggerUi::new("/docs").config(viewer))
}

async fn ready(State(service): State<Arc<Service>>) -> Result<&'static str> {
    if service.draining.is_cancelled() {
        return Err(Error::overload("This replica is shutting down"));
    }
    service.store.ready().await.map(|()| "ok\n")
}

async fn metrics(State(service): State<Arc<Service>>, headers: HeaderMap) -> impl IntoResponse {
    let accepted =
        headers.get(header::ACCEPT).and_then(|accepted| accepted.to_str().ok()).unwrap_or_default();
    let (content_type, page) = if accepted.contains("application/openmetrics-text") {
        ("application/openmetrics-text; version=1.0.0; charset=utf-8", service.metrics.open_metrics())
    } else {
        ("text/plain; version=0.0.4; charset=utf-8", service.metrics.plain_text())
    };
    ([(header::CONTENT_TYPE, content_type)], page)
}
