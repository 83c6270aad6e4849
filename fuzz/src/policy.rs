//! From the text of a policy file to the policy in force.
#![no_main]

use std::collections::BTreeSet;

use ams::policy::{
    Context, Effect, Effective, Environment, Followed, Options, Policy, PolicyError, Registry,
    Remote, SshAlias,
};
use ams::rules::Rule;

/// A caller without package clients or a repository.
struct Bare;

impl Environment for Bare {
    fn follow(&self, _: Registry, _: Option<&str>) -> Followed {
        Followed::default()
    }

    fn ssh_alias(&self, _: &Remote) -> Option<SshAlias> {
        None
    }

    fn file_names(&self) -> Option<BTreeSet<String>> {
        None
    }
}

fn load(text: &str) -> Result<Effective, PolicyError> {
    let policy = Policy::parse(None, text)?;
    policy.validate()?;
    policy.effective(&Options::default(), &Context::default(), &Bare)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    match load(text) {
        Err(PolicyError::Invalid(problems)) => {
            let last = text.matches(['\n', '\r']).count() + 2;
            assert!(problems.iter().any(|problem| !problem.warning));
            for problem in problems {
                assert!((1..=last).contains(&problem.line), "{problem}");
                assert!(!problem.message.is_empty() && !problem.message.contains('\n'));
            }
        }
        Err(_) => {}
        Ok(effective) => {
            assert!(!effective.rules.permissive, "only a flag stops enforcement");
            let secret = &effective.secret_variables;
            assert!(effective.env.pass.is_disjoint(secret));
            for listed in &effective.listed {
                let printed = listed.rule.to_string();
                let again = match listed.effect {
                    Effect::Allow => printed.parse(),
                    Effect::Deny => Rule::denial(&printed),
                };
                assert_eq!(again.map(|rule| rule.to_string()), Ok(printed));
            }
            let commented = load(&format!("# a comment\n{text}"));
            assert_eq!(commented.ok().map(|e| e.digest), Some(effective.digest));
        }
    }
});
