//! A JSON API behind a bearer token, with the retries that Neon and Cloudflare document.

use std::error::Error as _;
use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Method, RequestBuilder, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Error;
use super::deadline::Deadline;
use crate::types::secret::{Secret, SecretSource};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a request is sent that fails for another reason than "busy, come back".
const TRIES: usize = 3;
const MAX_REPLY: usize = 16 << 20;
const MAX_MESSAGE: usize = 300;
/// Listing stops here, in case a server's pages never end.
pub const MAX_PAGES: usize = 200;

pub struct ApiClient {
    service: &'static str,
    base: String,
    token: Secret,
    /// Removed from messages, in case the service quotes a request.
    pub hidden: Vec<Secret>,
    client: Client,
    pub deadline: Deadline,
}

struct ApiReply {
    status: u16,
    retry_after: Duration,
    body: Vec<u8>,
}

impl ApiReply {
    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl ApiClient {
    /// All calls together get `timeout`.
    pub fn new(
        service: &'static str,
        base: String,
        token: &SecretSource,
        timeout: Duration,
        proxy: Option<&Secret>,
    ) -> Result<Self, Error> {
        let token = token.read()?;
        let client = crate::util::http::outside(proxy.map(Secret::expose))
            .and_then(|client| {
                client
                    .redirect(redirect::Policy::none())
                    .connect_timeout(CONNECT_TIMEOUT)
                    .build()
            })
            .map_err(|error| Error::Unreachable(service, cause(&error)))?;
        Ok(Self {
            service,
            base,
            hidden: vec![token.clone()],
            token,
            client,
            deadline: Deadline::new(timeout),
        })
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<T, Error> {
        let reply = self.send(Method::GET, path, |request| request.query(query));
        self.parse(&reply.await?)
    }

    /// After `Error::Unanswered` the request may or may not have taken effect: look before
    /// repeating it.
    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T, Error> {
        let fill = |request: RequestBuilder| match body {
            Some(body) => request.json(body),
            None => request.body(""),
        };
        self.parse(&self.send(Method::POST, path, fill).await?)
    }

    /// Succeeds also if it was gone already.
    pub async fn delete(&self, path: &str) -> Result<(), Error> {
        match self.send(Method::DELETE, path, |request| request).await {
            Err(error) if error.status() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Vec<u8>, Error> {
        let (mut deadline, mut failures) = (self.deadline, 0);
        let url = format!("{}{path}", self.base);
        loop {
            let request = fill(self.client.request(method.clone(), &url));
            let request = request.bearer_auth(self.token.expose());
            let error = match fetch(request.timeout(REQUEST_TIMEOUT.min(deadline.left()))).await {
                Ok(reply) => match reply.status {
                    200..=299 if reply.json()["success"] != false => return Ok(reply.body),
                    423 | 429 | 503 => {
                        let (service, message) = (self.service, self.message(&reply));
                        let busy = format!("the {service} API says {}: {message}", reply.status);
                        deadline.pause(reply.retry_after, busy).await?;
                        continue;
                    }
                    500.. => {
                        let cause = format!("{}: {}", reply.status, self.message(&reply));
                        Error::Unanswered(self.service, cause)
                    }
                    _ => return Err(self.refusal(&reply)),
                },
                Err(error) if error.is_connect() || error.is_builder() => {
                    Error::Unreachable(self.service, cause(&error))
                }
                Err(error) => Error::Unanswered(self.service, cause(&error)),
            };
            failures += 1;
            let safe = method != Method::POST || matches!(error, Error::Unreachable(..));
            if !safe || failures == TRIES || deadline.pause(Duration::ZERO, "").await.is_err() {
                return Err(error);
            }
        }
    }

    /// The cause gives only the place, since the text there may be a password.
    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, Error> {
        serde_json::from_slice(body).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            Error::Garbled(self.service, format!("at line {line}, column {column}"))
        })
    }

    fn refusal(&self, reply: &ApiReply) -> Error {
        let message = self.message(reply);
        let about_a_limit =
            ["limit", "quota", "maximum"].map(|w| message.to_lowercase().contains(w));
        let fix = match reply.status {
            _ if about_a_limit.contains(&true) => {
                "the account is at its limit: run `ams gc`, merge or discard attempts that keep a \
                 fork, or raise the limit"
            }
            401 | 403 => "check the API key or token that the policy names",
            _ => "check the policy's database section",
        };
        Error::Refused {
            service: self.service,
            status: reply.status,
            message,
            fix,
        }
    }

    /// Neon has `{code, message}`, and Cloudflare a list of those under `errors`.
    fn message(&self, reply: &ApiReply) -> String {
        let body = reply.json();
        let error = body.pointer("/errors/0").unwrap_or(&body);
        let said = error["message"].as_str();
        let mut message = said.unwrap_or("no reason given").to_owned();
        if let Some(code) = error["code"].as_str().filter(|code| !code.is_empty()) {
            message += &format!(" ({code})");
        }
        for secret in &self.hidden {
            message = message.replace(secret.expose(), "...");
        }
        message.chars().take(MAX_MESSAGE).collect()
    }
}

async fn fetch(request: RequestBuilder) -> reqwest::Result<ApiReply> {
    let mut response = request.send().await?;
    let seconds = response.headers().get(RETRY_AFTER);
    let seconds = seconds.and_then(|value| value.to_str().ok()?.parse().ok());
    let mut body = Vec::new();
    while body.len() < MAX_REPLY
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }
    Ok(ApiReply {
        status: response.status().as_u16(),
        retry_after: Duration::from_secs(seconds.unwrap_or_default()),
        body,
    })
}

/// The innermost cause, which is the one that a user can act on.
fn cause(error: &reqwest::Error) -> String {
    let innermost = std::iter::successors(error.source(), |error| (*error).source()).last();
    let host = error.url().and_then(|url| url.host_str());
    let cause = innermost.map_or("the request failed".to_owned(), ToString::to_string);
    host.map_or(cause.clone(), |host| format!("{host}: {cause}"))
}

/// One segment of a path, from text that another party chose.
pub fn segment(text: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, ESCAPED).to_string()
}
