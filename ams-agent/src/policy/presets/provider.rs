//! codex's `model_provider`: a server of the caller's own, with its own keys and headers.

use serde_json::json;

use super::following::{Following, OWN_KEY};
use super::sources::{in_file, text_of};
use crate::profiles::Table;
use crate::util::credentials::{is_credential_header, without_logins};

/// What a provider's copy keeps as it is.
const PROVIDER_KEYS: [&str; 10] = [
    "name",
    "env_key",
    "env_http_headers",
    "wire_api",
    "requires_openai_auth",
    "supports_websockets",
    "request_max_retries",
    "stream_max_retries",
    "stream_idle_timeout_ms",
    "websocket_connect_timeout_ms",
];

impl Following<'_> {
    /// Tells whether the agent goes on to use its usual keys.
    pub fn follow_provider(&mut self) -> Result<bool, String> {
        let sources = self.sources;
        if let Some((_, file, _)) = sources
            .in_checkout
            .iter()
            .find(|(source, _, table)| source.provider_in(table).is_some())
        {
            return Err(format!(
                "{} names a provider, and leads into the repository, where no file can choose one: put a copy in its place",
                file.display()
            ));
        }
        let Some((source, file, name, provider)) = sources.provider() else {
            return Ok(true);
        };
        self.add(source, "model_provider", name.into());
        self.followed.is_elsewhere = true;
        let Some((provider, url)) =
            provider.and_then(|provider| Some((provider, provider["base_url"].as_str()?)))
        else {
            self.followed.notices.push(format!(
                "ams does not know where the provider {name} is: give its host with --allow, and its variables with --env"
            ));
            return Ok(false);
        };
        if provider.get("auth").is_some() {
            return Err(format!(
                "the provider {name} in {} gets its key from a command: give it an `env_key`",
                file.display()
            ));
        }
        self.go_to(url);
        let mut copy = Table::from_iter(
            PROVIDER_KEYS
                .iter()
                .filter_map(|key| Some(((*key).to_owned(), provider.get(key)?.clone()))),
        );
        copy.insert("base_url".into(), without_logins(url).into());
        for key in ["http_headers", "query_params"] {
            copy.extend(
                provider
                    .get(key)
                    .map(|table| (key.to_owned(), self.without_credentials(file, table))),
            );
        }
        let in_headers = provider["env_http_headers"]
            .as_object()
            .into_iter()
            .flatten();
        let in_headers = in_headers
            .filter_map(|(header, name)| Some((is_credential_header(header), name.as_str()?)));
        for (is_key, name) in
            in_headers.chain(provider["env_key"].as_str().map(|name| (true, name)))
        {
            match is_key {
                true => drop(self.broker(
                    name,
                    self.sources.variable(name).and_then(|found| found.secret),
                )),
                false if self.effective.env.names(name) => {}
                false => self.followed.notices.push(format!(
                    "the provider's header from {name} is left out: `--env {name}` passes it"
                )),
            }
        }
        let token = provider.get("experimental_bearer_token").and_then(text_of);
        if !copy.contains_key("env_key")
            && token.is_some()
            && self.broker(OWN_KEY, token.map(|token| in_file(file, &token)))
        {
            copy.insert("env_key".into(), OWN_KEY.into());
        }
        let uses_usual_keys = provider["requires_openai_auth"] == true;
        self.add(source, "model_providers", json!({name: copy}));
        Ok(uses_usual_keys)
    }
}
