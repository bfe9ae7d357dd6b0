//! Keeps a long wait's connection alive: an early 200, then newlines until the JSON follows.

use std::time::Duration;

use axum::{
    body::Body,
    http::{HeaderValue, header},
    response::Response,
};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until, timeout},
};

use super::reply::json_response;
use crate::{error::Result, service::Prepared};

const BEAT: Bytes = Bytes::from_static(b"\n");

/// Waits until the call is held and its first heartbeat is due. A call that is only slow is never held,
/// so it gets no early 200, and can still get a 503.
pub async fn first_beat(on_hold: &Notify, due: Instant) {
    on_hold.notified().await;
    sleep_until(due).await;
}

/// An error after the early 200 aborts the connection, so that it cannot pass for an answer.
pub fn respond(
    call: Prepared,
    heartbeat: Duration,
    on_end: impl FnOnce(&Result<Vec<u8>>) + Send + 'static,
) -> Response {
    let rest = stream::unfold(Some(call.inspect(on_end)), move |call| async move {
        let mut call = call?;
        Some(match timeout(heartbeat, &mut call).await {
            Ok(outcome) => (outcome.map(Bytes::from), None),
            Err(_) => (Ok(BEAT), Some(call)),
        })
    });
    let mut response = json_response(Body::from_stream(stream::iter([Ok(BEAT)]).chain(rest)));
    let headers = response.headers_mut();
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store, no-transform"));
    response
}
