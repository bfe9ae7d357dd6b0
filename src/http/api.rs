//! `POST /v1/<family>/<verb>`: parse, one operation, reply.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::Version,
    response::{IntoResponse, Response},
    routing::post,
};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body as _;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    access::{Access, header_field},
    held,
    reply::json_response,
};
use crate::{
    error::{Code, Error, Result},
    input::Fields,
    model::Ids,
    routes::ROUTES,
    service::{Caller, Prepared, Route, Service},
};

const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct App {
    pub service: Arc<Service>,
    pub access: Access,
}

pub fn router(app: &Arc<App>) -> Router {
    ROUTES.iter().fold(Router::new(), |router, route| {
        let app = app.clone();
        router.route(&format!("/v1/{}", route.name), post(move |request| handle(app, route, request)))
    })
}

async fn handle(app: Arc<App>, route: &'static Route, request: Request) -> Response {
    let began = Instant::now();
    // Over HTTP/1.0 an aborted reply would look like a complete one, so it gets no early 200.
    let on_hold = (route.holds && request.version() != Version::HTTP_10).then(|| Arc::new(Notify::new()));
    let prepared = prepare(&app, route, request, on_hold.clone()).await;
    let heartbeat = app.service.config.heartbeat.get();
    let count = move |outcome: &Result<Vec<u8>>| {
        app.service.metrics.request(
            route.name,
            outcome.as_ref().map_or_else(Error::status, |_| 200),
            began.elapsed(),
        );
    };
    let outcome = match (prepared, on_hold) {
        (Err(error), _) => Err(error),
        (Ok(call), None) => call.await,
        (Ok(mut call), Some(on_hold)) => tokio::select! {
            biased;
            outcome = &mut call => outcome,
            () = held::first_beat(&on_hold, began + heartbeat) => return held::respond(call, heartbeat, count),
        },
    };
    count(&outcome);
    outcome.map(json_response).into_response()
}

async fn prepare(
    app: &App,
    route: &Route,
    request: Request,
    on_hold: Option<Arc<Notify>>,
) -> Result<Prepared> {
    let (head, body) = request.into_parts();
    let (grant, tenant) = app.access.identify(&head.headers)?;
    let ids = Ids { request_id: header_field(&head.headers, "Idempotency-Key")?, ..Ids::default() };
    let body = read_body(body, route.most_bytes).await?;
    (route.prepare)(
        Caller { service: app.service.clone(), tenant, grant, ids, on_hold, in_batch: false },
        Fields::from_body(&body)?,
    )
}

async fn read_body(body: Body, most_bytes: usize) -> Result<Bytes> {
    let too_large = || {
        let most = if most_bytes < 1 << 20 { format!("{} KiB", most_bytes >> 10) } else { "1 MiB".into() };
        Error::new(Code::TooLarge, format!("The body is over {most}. Send less in one call."))
    };
    if body.size_hint().lower() > most_bytes as u64 {
        return Err(too_large());
    }
    match timeout(BODY_TIMEOUT, Limited::new(body, most_bytes).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        _ => Err(Error::invalid("body", "did not arrive whole within 10 s. Send it again.")),
    }
}
