//! Opens the server that an agent would use outside, and binds its keys to that server alone.

use serde_json::{Value, json};

use super::following::{Followed, Following, OWN_KEY};
use super::preset::Preset;
use super::sources::{Server, Sources, text_of};
use super::tables::value_at;
use crate::policy::{Effective, caller};
use crate::rules::SecretValue;
use crate::types::settings::{placeholder_end_of, placeholder_of};
use crate::util::credentials::{is_credential, without_logins};
use crate::util::text::{inert, some_of};

impl Preset {
    /// The error says why the agent must not start.
    pub(super) fn follow(
        &self,
        sources: &Sources,
        effective: &mut Effective,
    ) -> Result<Followed, String> {
        let mut following = Following {
            preset: self,
            sources,
            effective,
            keyed: None,
            followed: Followed::default(),
        };
        for (source, file, table) in sources
            .in_checkout
            .iter()
            .filter(|(source, ..)| !source.in_checkout)
        {
            if source
                .variables
                .iter()
                .chain(&source.helper)
                .any(|key| table.contains_key(key))
            {
                following.followed.notices.push(format!(
                    "{} leads into the repository, so its variables and keys are left out: export them", file.display()
                ));
            }
        }
        following.copy_variables();
        if following.goes_to_cloud()? {
            following.followed.is_elsewhere = true;
        } else if following.follow_provider()? {
            for server in sources.servers(&self.credentials.servers) {
                following.follow_server(&server)?;
            }
        }
        let Followed {
            has_key,
            other_servers,
            notices,
            ..
        } = &mut following.followed;
        if self.has_providers() && !*has_key && other_servers.is_empty() {
            let names = self
                .credentials
                .servers
                .iter()
                .flat_map(|server| server.variables.keys());
            notices.push(format!(
                "the agent has no key that ams can hold for it: export one of {}",
                some_of(names)
            ));
        }
        Ok(following.followed)
    }
}

impl Following<'_> {
    /// True only where the caller has passed the variable that says so.
    fn goes_to_cloud(&mut self) -> Result<bool, String> {
        for (name, advice) in &self.preset.credentials.clouds {
            let is_on =
                |text: &String| !["0", "false", "no", "off"].contains(&&*text.to_lowercase());
            let (env, callers) = (&mut self.effective.env, self.sources.variable(name));
            let value = env
                .set
                .get(name)
                .cloned()
                .or(callers.map(|found| found.text));
            let Some(value) = value
                .or_else(|| self.sources.variable_of_checkout(name))
                .filter(is_on)
            else {
                continue;
            };
            if !env.names(name) {
                return Err(format!(
                    "{name} is set, and ams cannot follow the agent there. To go there anyway, give `--env {name}`, {advice}"
                ));
            }
            env.set.insert(name.clone(), value);
            return Ok(true);
        }
        Ok(false)
    }

    /// Those of a settings file, less the server, the keys, and what else looks like a credential.
    fn copy_variables(&mut self) {
        let Preset {
            credentials,
            home_files,
            pass,
            ..
        } = self.preset;
        for (source, file, table) in self
            .sources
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
                let is_its = |server: &Server| {
                    server.endpoint.contains(name) || server.variables.contains_key(name)
                };
                credentials.servers.iter().any(is_its)
                    || credentials.clouds.contains_key(name)
                    || self.effective.env.names(name)
                    || name.to_lowercase().ends_with("_proxy")
            };
            let mut own = set.clone();
            own.retain(|name, _| {
                !is_followed(name) && home_files.iter().any(|copy| *copy.path == source.path)
            });
            let own = self.without_credentials(file, &own.into());
            self.add(source, key, own);
        }
        // An agent's .env may hold any secret, so the attempt gets no copy of it.
        for name in pass.iter().filter(|name| caller::variable(name).is_none()) {
            if let Some(found) = self
                .sources
                .variable(name)
                .filter(|found| !is_credential(name, &found.text))
                && credentials
                    .sources
                    .iter()
                    .any(|source| source.variables.as_deref() == Some("."))
                && !self.effective.env.names(name)
            {
                self.effective.env.set.insert(name.clone(), found.text);
            }
        }
    }

    fn follow_server(&mut self, server: &Server) -> Result<(), String> {
        let (sources, mut has_key) = (self.sources, false);
        let endpoint = self.follow_endpoint(server)?;
        for (inside, candidates) in &server.variables {
            let found = candidates.iter().find_map(|name| sources.key(server, name));
            let is_read_inside = found.as_ref().is_some_and(|found| found.secret.is_none());
            let text = found.as_ref().map(|found| found.text.clone());
            if self.broker(inside, found.and_then(|found| found.secret)) || is_read_inside {
                has_key = true;
                self.answer_dialogs(server, inside, text.as_deref());
            }
        }
        for (source, _, table) in sources
            .files
            .iter()
            .filter(|(source, ..)| !source.is_read_inside())
        {
            let helper = source
                .helper
                .as_ref()
                .and_then(|key| Some((key, text_of(table.get(key)?)?)));
            if let Some((key, command)) = helper.filter(|_| !has_key)
                && self.broker(OWN_KEY, Some(SecretValue::Command(command)))
            {
                has_key = true;
                self.add(source, key, format!("printenv {OWN_KEY}").into());
            }
        }
        // An agent that does not read the variable would take the key to its usual server.
        for (source, _, table) in &sources.files {
            if let Some((way, endpoint)) = source
                .endpoint
                .as_ref()
                .map(|way| server.fill(way))
                .zip(endpoint.as_ref())
                && (has_key && source.providers || value_at(table, &way).is_some())
            {
                self.add(source, &way, without_logins(endpoint).into());
            }
        }
        self.followed.has_key |= has_key;
        self.followed
            .usual_servers
            .extend((has_key && endpoint.is_none()).then(|| server.name.clone()));
        Ok(())
    }

    /// Returns the server's address, if that is not its usual one.
    fn follow_endpoint(&mut self, server: &Server) -> Result<Option<String>, String> {
        // A provider has been followed already.
        if self.followed.is_elsewhere {
            return Ok(None);
        }
        let env = &mut self.effective.env;
        let configured = server
            .endpoint
            .iter()
            .find_map(|name| env.set.get(name))
            .cloned();
        let endpoint = configured.clone().or_else(|| self.sources.endpoint(server));
        let is_exported = |name: &String| caller::variable(name) == endpoint;
        if let Some(((file, named), variable)) = self
            .sources
            .endpoint_of_checkout(server)
            .zip(server.endpoint.first())
            && configured.is_none()
            && endpoint.as_ref() != Some(&named)
            && (!self.preset.has_providers()
                || server
                    .variables
                    .keys()
                    .any(|name| self.sources.key(server, name).is_some()))
        {
            return Err(format!(
                "{} names the server {}, which no file in or above a repository can choose. `--env {variable}=URL` says where to go",
                file.display(),
                inert(&without_logins(&named))
            ));
        }
        let Some(endpoint) = endpoint.clone() else {
            let mut hosts = self.preset.hosts.iter();
            let usual =
                hosts.find(|host| host.server.as_ref().is_none_or(|name| *name == server.name));
            self.keyed = usual.map(|usual| usual.host.clone());
            return Ok(None);
        };
        let public = without_logins(&endpoint);
        for variable in &server.endpoint {
            let may_pass = public == endpoint || env.pass.contains(variable);
            if env.set.contains_key(variable) || is_exported(variable) && may_pass {
                env.pass.insert(variable.clone());
                continue;
            }
            env.set.insert(variable.clone(), public.to_string());
            if is_exported(variable) {
                self.followed.notices.push(format!(
                    "{variable} is passed without the login in its URL: `--env {variable}` passes it whole"
                ));
            }
        }
        self.go_to(&endpoint);
        Ok(Some(endpoint))
    }

    /// Says of the placeholder what the caller has already said of the `key`.
    fn answer_dialogs(&mut self, server: &Server, inside: &str, key: Option<&str>) {
        for (source, _, table) in &self.sources.files {
            let Some(stored) = &source.key_of(server, inside) else {
                continue;
            };
            let Some(list) = &source.approvals else {
                // codex signs in only with a key in its file, and opencode has no variable for some.
                if !self.preset.has_providers() || source.servers.is_some() {
                    self.add(source, stored, placeholder_of(inside).into());
                }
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
