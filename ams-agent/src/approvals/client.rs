//! The attempt's side of `AMS_ENDPOINT`.

use anyhow::{Context, bail};
use reqwest::{Client, RequestBuilder};
use serde::de::DeserializeOwned;

use super::endpoint::{Ask, Rejection};
use crate::policy::caller::variable;
use crate::store::ledger::Request;
use crate::types::event::Event;
use crate::util::runtime::block_on;

pub struct Endpoint(String);

impl Endpoint {
    /// `None` outside an attempt.
    pub fn of_this_attempt() -> Option<Self> {
        let url = variable("AMS_ENDPOINT")?;
        Some(Self(url.trim_end_matches('/').to_owned()))
    }

    pub fn file(&self, rule: &str, reason: &str) -> anyhow::Result<Request> {
        let (rule, reason) = (rule.to_owned(), reason.to_owned());
        self.call(|client| {
            client
                .post(format!("{}/requests", self.0))
                .json(&Ask { rule, reason })
        })
    }

    pub fn requests(&self) -> anyhow::Result<Vec<Request>> {
        self.call(|client| client.get(format!("{}/requests", self.0)))
    }

    pub fn refusals(&self) -> anyhow::Result<Vec<Event>> {
        self.call(|client| client.get(format!("{}/refusals", self.0)))
    }

    fn call<T: DeserializeOwned>(
        &self,
        request: impl FnOnce(&Client) -> RequestBuilder,
    ) -> anyhow::Result<T> {
        // It speaks plain HTTP on loopback, so it needs no proxy and trusts nobody.
        let client = crate::util::http::client()
            .no_proxy()
            .tls_certs_only([])
            .build()?;
        block_on(async {
            let silent = || {
                format!(
                    "the review gate at AMS_ENDPOINT ({}) does not answer",
                    self.0
                )
            };
            let response = request(&client).send().await.with_context(silent)?;
            match response.status() {
                status if status.is_success() => Ok(response.json().await?),
                status => bail!(response.json::<Rejection>().await.context(status)?.message),
            }
        })?
    }
}
