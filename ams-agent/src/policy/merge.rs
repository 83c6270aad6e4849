//! From a policy file, the command line and what is known of the repository, to the policy in force.

use std::time::Duration;

use super::error::{Faults, PolicyError};
use super::flags::Flags;
use super::schema::{OnRefusal, Section, key_variable, same_parent};
use super::{Context, Effective, Environment, Labels, Options, Policy, network};
use crate::rules::Rules;
use crate::types::secret::Secret;

/// A run starts with no more of them. `ams policy validate` lists all.
const WARNINGS_SHOWN: usize = 20;
/// curl and npm give up after five minutes.
const ASK_TIMEOUT: Duration = Duration::from_mins(2);
const PERMISSIVE: &str = "NOT ENFORCING: --permissive lets through, and records, what no rule allows; \
                          only `deny` and protected databases hold";

impl Policy {
    pub fn effective(
        &self,
        options: &Options,
        context: &Context,
        environment: &dyn Environment,
    ) -> Result<Effective, PolicyError> {
        let mut faults = Faults::default();
        let merged = self.merged(context, options.tenant.as_deref(), &mut faults)?;
        self.check(&merged, &mut faults);
        let mut effective = self.settings(&merged.section, &mut faults);
        let flags = Flags::read(options, &self.presets);
        if faults.has_errors() {
            return Err(self.refusal(faults).and(flags.err()));
        }
        let (flags, warnings) = (flags?, faults.in_file(self.source.as_deref()));
        let notices = &mut effective.notices;
        notices.extend(
            warnings
                .iter()
                .take(WARNINGS_SHOWN)
                .map(ToString::to_string),
        );
        if warnings.len() > WARNINGS_SHOWN {
            let count = warnings.len();
            notices.push(format!("`ams policy validate` lists all {count} warnings"));
        }
        notices.extend_from_slice(&flags.warnings);
        effective.place = context.paths.last().cloned();
        effective.tenant = options.tenant.clone();
        effective.rules.asks |= options.ask;
        if options.permissive {
            effective.rules.permissive = true;
            effective.notices.insert(0, PERMISSIVE.to_owned());
        }
        for (name, value) in flags.env.iter().cloned() {
            match value {
                Some(value) => drop(effective.env.set.insert(name, value)),
                None => {
                    effective.env.set.remove(&name);
                    effective.env.pass.insert(name);
                }
            }
        }
        effective.files.read.extend_from_slice(&options.read);
        effective.files.write.extend_from_slice(&options.write);
        effective.origin.clone_from(&context.remote);
        effective.ssh_alias = context
            .remote
            .as_ref()
            .and_then(|remote| environment.ssh_alias(remote));
        network::add_rules(
            &mut effective,
            &merged,
            &flags,
            &options.command,
            context,
            environment,
        )?;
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

    /// The policy in force, still without rules.
    fn settings(&self, section: &Section, faults: &mut Faults) -> Effective {
        let mut database = section.database(&self.base, faults);
        let mut other_databases = self.databases.clone();
        other_databases.retain(|other| !database.iter().any(|own| same_parent(own, other)));
        let proxy = section.network.proxy.as_ref().map(|url| url.0.clone());
        for database in database.iter_mut().chain(&mut other_databases) {
            database.proxy = proxy.clone().map(Secret::new);
        }
        let mut secret_variables = self.secret_variables.clone();
        secret_variables.extend(database.as_ref().and_then(key_variable));
        let mut rules = Rules::default();
        rules.name_check = section.network.name_check.unwrap_or(true);
        rules.asks = section.network.on_refusal == Some(OnRefusal::Ask);
        Effective {
            rules,
            listed: Vec::new(),
            labels: Labels::default(),
            digest: String::new(),
            source: self.source.clone(),
            notices: self.notices.clone(),
            env: section.env.clone(),
            files: section.files.clone().resolve(&self.base),
            presets: Default::default(),
            unfollowed: Vec::new(),
            agent: None,
            set_ups: Default::default(),
            known_presets: self.presets.clone(),
            home_files: Vec::new(),
            certificates: Vec::new(),
            origin: None,
            ssh_alias: None,
            limits: section.limits.clone(),
            proxy,
            ports: section.network.ports.unwrap_or_default(),
            ask_timeout: section
                .network
                .ask_timeout
                .map_or(ASK_TIMEOUT, |span| span.0),
            secrets: section.secrets(&self.base, faults),
            secret_files: self.secret_files.clone(),
            secret_variables,
            workspace: section.workspace.clone(),
            database,
            other_databases,
            ledger: self.ledger.clone(),
            server: self.server.clone(),
            place: None,
            tenant: None,
            outside: Default::default(),
        }
    }
}
