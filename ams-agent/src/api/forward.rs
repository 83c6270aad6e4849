//! Passing a request on to the server that holds its attempt. That server checks the token again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{HeaderName, header};
use url::{Host, Url};

use super::attempts::OwnAttempt;
use super::error::{Code, Result};
use super::input::path_part;
use super::service::Service;
use crate::types::id::AttemptId;

/// A request that has it goes no further.
const FORWARDED: HeaderName = HeaderName::from_static("ams-forwarded");
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub fn check_own_url(text: &str, allow_plain_http: bool) -> anyhow::Result<()> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()) && url.username().is_empty());
    let is_safe = url.map(|url| match url.host() {
        _ if url.scheme() == "https" || allow_plain_http => true,
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    });
    ensure!(
        is_safe.is_some(),
        "this server's URL must be like https://ams-1.example.com:8443, without a login"
    );
    ensure!(
        is_safe == Some(true),
        "other servers would send tokens to {text} in the clear: use https, or pass --allow-plain-http"
    );
    Ok(())
}

/// For the routes that need an attempt's files, and have no body.
pub async fn unless_here(
    State(service): State<Arc<Service>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    if let Some(id) = path_part::<AttemptId>(&mut parts, "attempt_id").await
        && may_be_elsewhere(&service, &id, &parts)
        && OwnAttempt::from_request_parts(&mut parts, &service)
            .await
            .is_ok()
        && let Some(answer) = to_holder(&service, &id, &parts, Vec::new())
            .await
            .transpose()
    {
        return answer.into_response();
    }
    next.run(Request::from_parts(parts, body)).await
}

fn may_be_elsewhere(service: &Service, id: &AttemptId, parts: &Parts) -> bool {
    service.settings.url.is_some()
        && !parts.headers.contains_key(FORWARDED)
        && !service.state.evidence(id).root().exists()
}

/// `None` if this server is to answer.
pub async fn to_holder(
    service: &Service,
    id: &AttemptId,
    parts: &Parts,
    body: Vec<u8>,
) -> Result<Option<Response>> {
    if !may_be_elsewhere(service, id, parts) {
        return Ok(None);
    }
    let id = id.clone();
    let Some(holder) = service
        .with_ledger(move |ledger| Ok(ledger.server_of(&id)?))
        .await?
    else {
        return Ok(None);
    };
    let silent = |error: reqwest::Error| {
        Code::Unavailable.logged(
            "the server that holds this attempt does not answer",
            anyhow::Error::new(error),
        )
    };
    let client = service.peers.get_or_try_init(async || {
        crate::util::http::client()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_max_idle_per_host(0)
            .build()
    });
    let target = parts
        .uri
        .path_and_query()
        .map_or("/", |target| target.as_str());
    let mut request = client.await.map_err(silent)?.request(
        parts.method.clone(),
        format!("{}{target}", holder.trim_end_matches('/')),
    );
    for name in [header::AUTHORIZATION, header::ACCEPT] {
        if let Some(value) = parts.headers.get(&name) {
            request = request.header(name, value);
        }
    }
    let answer = request.header(FORWARDED, "1").body(body).send().await;
    let mut answer = http::Response::from(answer.map_err(silent)?);
    for name in [header::CONNECTION, header::TRANSFER_ENCODING] {
        answer.headers_mut().remove(name);
    }
    Ok(Some(answer.map(Body::new)))
}
