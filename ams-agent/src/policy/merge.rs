//! From a policy file, the command line and what is known of the repository, to the policy in force.

use super::error::{Fault, MAX_RULES, PolicyError};
use super::schema::{Env, Section, VariableName, key_variable, same_parent};
use super::{Context, Effective, Environment, Options, Policy, network};
use crate::rules::{BrokeredSecret, Rules};
use crate::types::secret::SecretSource;

const PERMISSIVE: &str = "NOT ENFORCING: --permissive lets through, and records, what no rule allows; \
                          only `deny` and protected databases hold";

impl Policy {
    pub fn effective(
        &self,
        options: &Options,
        context: &Context,
        environment: &dyn Environment,
    ) -> Result<Effective, PolicyError> {
        let merged = self.merged(context, options.tenant.as_deref())?;
        let mut effective = self.settings(&merged.section).map_err(|f| self.error(f))?;
        effective.place = context.paths.last().cloned();
        effective.tenant = options.tenant.clone();
        if options.permissive {
            effective.rules.permissive = true;
            effective.notices.insert(0, PERMISSIVE.to_owned());
        }
        add_variables(&mut effective.env, &options.env)?;
        network::add_rules(&mut effective, &merged, options, context, environment)?;
        let (secrets, hidden) = (&effective.secrets, &mut effective.secret_variables);
        hidden.extend(secrets.iter().map(|secret| secret.name.clone()));
        for host in secrets.iter().flat_map(|secret| &secret.hosts) {
            effective.rules.inspect(host.clone());
        }
        let pass = &mut effective.env.pass;
        for name in pass.extract_if(.., |name| hidden.contains(name)) {
            if secrets.iter().all(|secret| secret.name != name) {
                effective.notices.push(format!(
                    "{name} holds a secret of the policy, so it is not passed to the attempt"
                ));
            }
        }
        effective.digest = effective.compute_digest();
        Ok(effective)
    }

    /// Checks what only shows once a section is merged with the top of the file.
    pub fn validate(&self) -> Result<(), PolicyError> {
        for merged in self.every_merge() {
            let section = merged?.section;
            let denied = section.network.deny.iter().map(|rule| rule.line);
            let mut lines = denied.chain(section.network.allow.iter().map(|rule| rule.line));
            if let Some(line) = lines.nth(MAX_RULES) {
                return Err(self.error(Fault::at(line, PolicyError::TooManyRules)));
            }
            self.settings(&section).map_err(|fault| self.error(fault))?;
        }
        Ok(())
    }

    /// The policy in force, still without rules.
    fn settings(&self, section: &Section) -> Result<Effective, Fault> {
        let database = match &section.database {
            Some(keys) => keys.resolve(&self.base, keys.line)?,
            None => None,
        };
        let mut other_databases = self.databases.clone();
        other_databases.retain(|other| !database.iter().any(|own| same_parent(own, other)));
        let mut secret_variables = self.secret_variables.clone();
        secret_variables.extend(database.as_ref().and_then(key_variable));
        let mut rules = Rules::default();
        rules.name_check = section.network.name_check.unwrap_or(true);
        Ok(Effective {
            rules,
            listed: Vec::new(),
            digest: String::new(),
            source: self.source.clone(),
            notices: self.notices.clone(),
            env: section.env.clone(),
            files: section.files.clone().resolve(&self.base),
            home_files: Vec::new(),
            limits: section.limits.clone(),
            proxy: section.network.proxy.as_ref().map(|url| url.0.clone()),
            secrets: self.secrets(section)?,
            secret_files: self.secret_files.clone(),
            secret_variables,
            workspace: section.workspace.clone(),
            database,
            other_databases,
            ledger: self.ledger.clone(),
            server: self.server.clone(),
            place: None,
            tenant: None,
        })
    }

    fn secrets(&self, section: &Section) -> Result<Vec<BrokeredSecret>, Fault> {
        let mut secrets = Vec::new();
        for (VariableName(name), secret) in &section.secrets {
            if secret.hosts.is_empty() {
                return Err(secret.fault(format!(
                    "the secret {name} names no host: add `hosts: [api.example.com]`"
                )));
            }
            let source = secret.source().source(&self.base)?;
            secrets.push(BrokeredSecret {
                name: name.clone(),
                source: source.unwrap_or_else(|| SecretSource::Env(name.clone())),
                hosts: secret.hosts.iter().map(|host| host.0.clone()).collect(),
            });
        }
        Ok(secrets)
    }
}

fn add_variables(env: &mut Env, flags: &[String]) -> Result<(), PolicyError> {
    for flag in flags {
        let mut parts = flag.splitn(2, '=');
        let (name, value) = (parts.next().unwrap_or_default(), parts.next());
        let VariableName(name) = name.parse().map_err(|problem: &str| PolicyError::Flag {
            flag: "--env".to_owned(),
            problem: problem.to_owned(),
        })?;
        match value {
            Some(value) => drop(env.set.insert(name, value.to_owned())),
            None => {
                env.set.remove(&name);
                env.pass.insert(name);
            }
        }
    }
    Ok(())
}
