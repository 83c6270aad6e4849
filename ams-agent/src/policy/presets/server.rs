//! Opens the server that an agent would use outside, and binds its keys to that server alone.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::agent_file::AgentFile;
use super::setup::{Credentials, Setup, Source, in_file, text_of};
use crate::policy::{Effective, caller};
use crate::profiles::Table;
use crate::rules::{BrokeredSecret, Rule, RuleError, SecretValue};
use crate::types::secret::SecretSource;
use crate::types::settings::{placeholder_end_of, placeholder_of};
use crate::util::credentials::{cleaned, is_credential_header, without_logins};

/// The attempt's variable for a key that has none outside.
const OWN_KEY: &str = "AMS_AGENT_KEY";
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

/// What following an agent's set-up has come to.
#[derive(Default)]
pub(super) struct Followed {
    /// Another server than the preset's.
    pub server: Option<Result<Rule, RuleError>>,
    /// Whether the agent has no use for the preset's own hosts.
    pub is_elsewhere: bool,
    pub has_key: bool,
    /// Top-level keys for the attempt's copies, by their paths.
    pub added: BTreeMap<String, Table>,
}

struct Following<'a> {
    setup: &'a Setup<'a>,
    effective: &'a mut Effective,
    /// Where the gateway may put a key in.
    keyed: Option<Rule>,
    followed: Followed,
}

impl Credentials {
    /// The error says why the agent must not start.
    pub fn follow(
        &self,
        setup: &Setup,
        usual: Option<&Rule>,
        effective: &mut Effective,
    ) -> Result<Followed, String> {
        let mut following = Following {
            setup,
            effective,
            keyed: usual.cloned(),
            followed: Followed::default(),
        };
        following.copy_variables(self);
        for (name, advice) in &self.clouds {
            let is_on = |text: &str| ["1", "true", "yes", "on"].contains(&&*text.to_lowercase());
            let (env, callers) = (&mut following.effective.env, setup.variable(name));
            let Some(value) = env
                .set
                .get(name)
                .or(callers.as_ref().map(|found| &found.text))
                .filter(|text| is_on(text))
                .cloned()
            else {
                continue;
            };
            if !env.names(name) {
                return Err(format!(
                    "{name} is set, and ams cannot sign that cloud's requests. To go there anyway, give `--env {name}`, {advice}"
                ));
            }
            env.set.insert(name.clone(), value);
            return Ok(Followed {
                is_elsewhere: true,
                ..following.followed
            });
        }
        if following.follow_provider()? {
            following.follow_usual(self);
        }
        Ok(following.followed)
    }
}

impl Following<'_> {
    fn add(&mut self, source: &Source, key: &str, value: Value) {
        self.followed
            .added
            .entry(source.path.clone())
            .or_default()
            .insert(key.to_owned(), value);
    }

    fn go_to(&mut self, url: &str) {
        let rule = url.parse::<Rule>();
        // The gateway puts a key in only over TLS, and only on the way to a name.
        let tls = url.trim().to_lowercase().starts_with("https://");
        self.keyed = rule
            .clone()
            .ok()
            .filter(|rule| tls && rule.ensure_inspectable().is_ok());
        self.followed.server = Some(rule);
    }

    /// Those of a settings file, less the server, the keys, and what else looks like a credential.
    fn copy_variables(&mut self, credentials: &Credentials) {
        for (source, file, table) in self
            .setup
            .files
            .iter()
            .filter(|(source, ..)| !source.is_read_inside())
        {
            let Some((key, Value::Object(set))) = source
                .variables
                .as_ref()
                .and_then(|key| table.get_key_value(key))
            else {
                continue;
            };
            let is_followed = |name: &String| {
                *name == credentials.endpoint
                    || credentials.variables.contains_key(name)
                    || credentials.clouds.contains_key(name)
                    || self.effective.env.names(name)
                    || name.to_lowercase().ends_with("_proxy")
            };
            let mut own = set.clone();
            own.retain(|name, _| !is_followed(name));
            let own = self.without_credentials(file, &own.into());
            self.add(source, key, own);
        }
    }

    fn without_credentials(&mut self, file: &AgentFile, table: &Value) -> Value {
        let clean = |(name, value): (&String, &Value)| {
            // Any header may hold a key, under any name.
            let clean = cleaned(name, &text_of(value)?)
                .filter(|_| !name.ends_with("_HEADERS") && !is_credential_header(name));
            if clean.is_none() {
                let file = file.0.display();
                self.effective.notices.push(format!(
                    "{name} in {file} stays outside the attempt, since it may hold a credential"
                ));
            }
            Some((name.clone(), clean?))
        };
        table
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(clean)
            .collect()
    }

    /// Tells whether the attempt's variable `inside` now has a value.
    fn broker(&mut self, inside: &str, value: Option<SecretValue>) -> bool {
        let effective = &mut *self.effective;
        if effective.env.names(inside)
            || effective.secrets.iter().any(|secret| secret.name == inside)
        {
            return true;
        }
        let Some(value) = value else { return false };
        let Some(server) = self.keyed.clone() else {
            effective.notices.push(format!(
                "{inside} is withheld, since the agent's server is not an https:// URL with a host name: `--env {inside}=KEY` hands a key itself to the attempt"
            ));
            return false;
        };
        if let SecretValue::At(SecretSource::Env(outside)) = &value {
            effective.secret_variables.insert(outside.clone());
        }
        effective.secrets.push(BrokeredSecret {
            name: inside.to_owned(),
            value,
            optional: false,
            hosts: vec![server],
        });
        true
    }

    /// Tells whether the agent goes on to use its usual keys.
    fn follow_provider(&mut self) -> Result<bool, String> {
        let chosen = self
            .setup
            .files
            .iter()
            .filter(|(source, ..)| source.providers)
            .find_map(|(source, file, table)| {
                let name = table
                    .get("model_provider")?
                    .as_str()
                    .filter(|name| *name != "openai")?;
                Some((
                    source,
                    file,
                    name,
                    table.get("model_providers").and_then(|all| all.get(name)),
                ))
            });
        let Some((source, file, name, provider)) = chosen else {
            return Ok(true);
        };
        self.add(source, "model_provider", name.into());
        self.followed.is_elsewhere = true;
        let Some((provider, url)) =
            provider.and_then(|provider| Some((provider, provider["base_url"].as_str()?)))
        else {
            self.effective.notices.push(format!(
                "ams does not know where the provider {name} is: give its host with --allow, and its variables with --env"
            ));
            return Ok(false);
        };
        if provider.get("auth").is_some() {
            return Err(format!(
                "the provider {name} in {} gets its key from a command: give it an `env_key`",
                file.0.display()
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
                    self.setup.variable(name).and_then(|found| found.secret),
                )),
                false if self.effective.env.names(name) => {}
                false => self.effective.notices.push(format!(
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

    fn follow_usual(&mut self, credentials: &Credentials) {
        let (setup, variable) = (self.setup, &credentials.endpoint);
        let configured = self.effective.env.set.get(variable).cloned();
        let endpoint = configured
            .or_else(|| setup.endpoint(variable))
            .filter(|_| self.followed.server.is_none());
        if let Some(endpoint) = &endpoint {
            self.go_to(endpoint);
            let env = &mut self.effective.env;
            match env.set.contains_key(variable)
                || caller::variable(variable).as_ref() == Some(endpoint)
            {
                true => drop(env.pass.insert(variable.clone())),
                false => drop(
                    env.set
                        .insert(variable.clone(), without_logins(endpoint).into_owned()),
                ),
            }
        }
        for (inside, candidates) in &credentials.variables {
            let found = candidates.iter().find_map(|name| setup.variable(name));
            let is_read_inside = found.as_ref().is_some_and(|found| found.secret.is_none());
            let text = found.as_ref().map(|found| found.text.clone());
            if self.broker(inside, found.and_then(|found| found.secret)) || is_read_inside {
                self.followed.has_key = true;
                self.answer_dialogs(inside, text.as_deref());
            }
        }
        for (source, _, table) in setup
            .files
            .iter()
            .filter(|(source, ..)| !source.is_read_inside())
        {
            let helper = source
                .helper
                .as_ref()
                .and_then(|key| Some((key, text_of(table.get(key)?)?)));
            if let Some((key, command)) = helper.filter(|_| !self.followed.has_key)
                && self.broker(OWN_KEY, Some(SecretValue::Command(command)))
            {
                self.followed.has_key = true;
                self.add(source, key, format!("printenv {OWN_KEY}").into());
            }
        }
        // codex no longer reads the variable, and would take the key to its usual server.
        for (source, ..) in &setup.files {
            if let Some((key, endpoint)) = source
                .endpoint
                .as_ref()
                .zip(endpoint.as_ref().filter(|_| self.followed.has_key))
            {
                self.add(source, key, without_logins(endpoint).into());
            }
        }
    }

    /// Says of the placeholder what the caller has already said of the `key`.
    fn answer_dialogs(&mut self, inside: &str, key: Option<&str>) {
        for (source, _, table) in &self.setup.files {
            let Some(stored) = source.keys.get(inside) else {
                continue;
            };
            let Some(list) = &source.approvals else {
                // Without approvals, the agent signs in only with a key in its file.
                self.add(source, stored, placeholder_of(inside).into());
                continue;
            };
            let approved = table
                .get(list)
                .and_then(|answers| answers["approved"].as_array());
            let is_approved = |key: &str| {
                let mut ends = approved.into_iter().flatten().filter_map(Value::as_str);
                ends.any(|end| key.ends_with(end))
                    || table.get(stored).and_then(Value::as_str) == Some(key)
            };
            // The operator's own secret needs no second approval.
            if key.is_none_or(is_approved) {
                self.add(
                    source,
                    list,
                    json!({"approved": [placeholder_end_of(inside)]}),
                );
            }
        }
    }
}
