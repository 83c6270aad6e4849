//! Bodies, queries and paths, parsed at the edge.

use std::collections::HashMap;
use std::time::Duration;

use axum::Json;
use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::response::{IntoResponse, Response};
use http::header;
use http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::error::{ApiError, Code, Result};

/// A prompt may be one argument of a step, and the kernel allows that 128 KiB.
const MAX_BODY: usize = 120 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;

/// A struct in JSON. serde alone would take an array of its fields too.
#[derive(Serialize)]
pub struct Object<T>(pub T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        let fields = Value::Object(Map::deserialize(from)?);
        T::deserialize(fields).map(Self).map_err(D::Error::custom)
    }
}

/// Whatever the `Content-Type`. No body counts as `{}`.
impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Object<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let bytes = read(request.into_body()).await?;
        let text = if bytes.is_empty() { b"{}" } else { &bytes[..] };
        let value: Value = serde_json::from_slice(text).map_err(|error| {
            Code::MalformedRequest.because(format_args!("the body is not JSON: {error}"))
        })?;
        Self::deserialize(value).map_err(|error| {
            Code::InvalidRequest.because(format_args!("{error}; /openapi.json has the form"))
        })
    }
}

async fn read(body: axum::body::Body) -> Result<bytes::Bytes> {
    let too_large = || {
        let limit = MAX_BODY >> 10;
        Code::BodyTooLarge.because(format_args!("a body is limited to {limit} KiB"))
    };
    if body.size_hint().lower() > MAX_BODY as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(Code::MalformedRequest.because("the body is cut short or badly chunked")),
        Err(_) => Err(Code::RequestTimeout
            .because(format_args!("send the whole body within {BODY_TIMEOUT:?}"))),
    }
}

pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        let query = query.map_err(|error| Code::MalformedRequest.because(error.body_text()))?;
        Ok(Self(query.0))
    }
}

/// `None` for a part of the path that is no `T`, and so names nothing.
pub async fn path_part<T: std::str::FromStr>(parts: &mut Parts, name: &str) -> Option<T> {
    let all = Path::<HashMap<String, String>>::from_request_parts(parts, &()).await;
    all.ok()?.get(name)?.parse().ok()
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Paging {
    /// The most items in a page.
    #[schemars(range(min = 1, max = MAX_PAGE))]
    #[serde(deserialize_with = "page_size")]
    pub limit: u32,
    /// Where the page begins: follow the `Link` header of the one before.
    #[schemars(range(max = u32::MAX))]
    pub after: u32,
}

impl Default for Paging {
    fn default() -> Self {
        Self {
            limit: DEFAULT_PAGE,
            after: 0,
        }
    }
}

fn page_size<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<u32, D::Error> {
    let size = Some(u32::deserialize(from)?).filter(|size| (1..=MAX_PAGE).contains(size));
    size.ok_or_else(|| D::Error::custom(format_args!("use 1 to {MAX_PAGE}")))
}

impl Paging {
    pub fn page(self, items: &[impl Serialize], next: Option<i64>) -> Response {
        let link = |after| format!("<?limit={}&after={after}>; rel=\"next\"", self.limit);
        let link = next.map(|after| [(header::LINK, link(after))]);
        (link, Json(items)).into_response()
    }

    /// For a list that is at hand whole.
    pub fn slice(self, all: &[impl Serialize]) -> Response {
        let rest = all.get(self.after as usize..).unwrap_or_default();
        let items = rest.get(..self.limit as usize).unwrap_or(rest);
        self.counted_page(items, items.len() < rest.len())
    }

    /// For a list in which `after` counts items.
    pub fn counted_page(self, items: &[impl Serialize], has_more: bool) -> Response {
        let next = i64::from(self.after) + i64::from(self.limit);
        self.page(items, has_more.then_some(next))
    }
}
