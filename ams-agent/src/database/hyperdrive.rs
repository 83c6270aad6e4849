//! A Cloudflare Hyperdrive config that points at the fork.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::http::{ApiClient, MAX_PAGES, segment};
use super::resource::{Collection, Presence};
use super::{Error, Label};
use crate::postgres::Url;
use crate::types::secret::Secret;
use crate::types::settings::Cloudflare;

/// Accounts have few configs to share connections among; this is the least that Cloudflare takes.
const ORIGIN_CONNECTIONS: u32 = 5;

pub struct Hyperdrive(ApiClient);

#[derive(Deserialize)]
struct Envelope<T> {
    result: T,
    #[serde(default)]
    result_info: Value,
}

#[derive(Deserialize)]
struct Config {
    id: String,
    #[serde(default)]
    name: String,
}

impl Hyperdrive {
    pub fn new(
        account: &Cloudflare,
        timeout: Duration,
        proxy: Option<&Secret>,
    ) -> Result<Self, Error> {
        let (root, id) = (account.api_url.trim_end_matches('/'), &account.account_id);
        let base = format!("{root}/accounts/{}/hyperdrive/configs", segment(id));
        ApiClient::new("Cloudflare", base, &account.api_token, timeout, proxy).map(Self)
    }

    pub async fn create_config(
        mut self,
        label: &Label,
        login: &Url,
        presence: &mut Presence,
    ) -> Result<(), Error> {
        self.0.hidden.extend(login.password.clone());
        let body = json!({
            "name": label.to_string(),
            "origin": {
                "scheme": "postgres",
                "host": login.host,
                "port": login.port,
                "database": login.database,
                "user": login.user,
                "password": login.password.as_ref().map_or("", Secret::expose),
            },
            // A test that writes and then reads must see its write.
            "caching": {"disabled": true},
            "origin_connection_limit": ORIGIN_CONNECTIONS,
        });
        let post = async || {
            let created: Envelope<Config> = self.0.post("", Some(&body)).await?;
            Ok((created.result.id, ()))
        };
        self.create(label, presence, post).await
    }

    /// The configs that ams made, with their ids.
    pub async fn configs(&self) -> Result<Vec<(Label, String)>, Error> {
        let mut configs = Vec::new();
        for page in 1..=MAX_PAGES {
            let number = page.to_string();
            let query = [("page", number.as_str())];
            let query = if page == 1 { &[][..] } else { &query };
            let listed: Envelope<Vec<Config>> = self.0.get("", query).await?;
            let info = |key: &str| listed.result_info[key].as_u64().unwrap_or_default();
            let done = listed.result.is_empty();
            configs.extend(listed.result);
            if done
                || (page as u64 >= info("total_pages")
                    && configs.len() as u64 >= info("total_count"))
            {
                break;
            }
        }
        let labelled = |config: Config| Some((Label::parse(&config.name)?, config.id));
        Ok(configs.into_iter().filter_map(labelled).collect())
    }
}

impl Collection for Hyperdrive {
    async fn ids_named(&self, label: &Label) -> Result<Vec<String>, Error> {
        let mut configs = self.configs().await?;
        configs.retain(|(other, _)| other == label);
        Ok(configs.into_iter().map(|(_, id)| id).collect())
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        self.0.delete(&format!("/{}", segment(id))).await
    }
}
