//! The attempt's side of `AMS_ENDPOINT`.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Context, bail};
use serde::de::DeserializeOwned;

use super::endpoint::Ask;
use crate::policy::caller::variable;
use crate::store::ledger::Request;

pub struct Endpoint(String);

impl Endpoint {
    /// `None` outside an attempt.
    pub fn of_this_attempt() -> Option<Self> {
        let url = variable("AMS_ENDPOINT")?;
        Some(Self(
            url.trim_start_matches("http://")
                .trim_end_matches('/')
                .to_owned(),
        ))
    }

    pub fn file(&self, rule: &str, reason: &str) -> anyhow::Result<Request> {
        let ask = Ask {
            rule: rule.to_owned(),
            reason: reason.to_owned(),
        };
        self.call("POST", &serde_json::to_string(&ask)?)
    }

    pub fn requests(&self) -> anyhow::Result<Vec<Request>> {
        self.call("GET", "")
    }

    /// HTTP/1.0 keeps the reply unchunked, and ends it by closing.
    fn call<T: DeserializeOwned>(&self, method: &str, body: &str) -> anyhow::Result<T> {
        let exchange = || {
            let mut stream = TcpStream::connect(&self.0)?;
            let request = format!(
                "{method} /requests HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            stream.write_all(request.as_bytes())?;
            let mut reply = String::new();
            stream.read_to_string(&mut reply).map(|_| reply)
        };
        let reply = exchange().with_context(|| {
            format!(
                "the review gate at AMS_ENDPOINT ({}) does not answer",
                self.0
            )
        })?;
        let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_default();
        if head
            .split(' ')
            .nth(1)
            .is_some_and(|status| status.starts_with('2'))
        {
            return Ok(serde_json::from_str(body)?);
        }
        let refusal: serde_json::Value = serde_json::from_str(body).unwrap_or_default();
        bail!("{}", refusal["message"].as_str().unwrap_or(body))
    }
}
