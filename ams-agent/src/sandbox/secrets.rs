//! Reads the values of the policy's secrets, outside the sandbox, for the gateway to hold.

use std::io::{self, PipeReader};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::task::spawn_blocking;

use crate::policy::Effective;
use crate::rules::{BrokeredSecret, SecretValue, Secrets};
use crate::types::secret::{NoValue, Secret};
use crate::util::outside::{Outside, output_of};

/// Long enough to unlock a password manager.
const COMMAND_LIMIT: Duration = Duration::from_secs(60);

/// Call it before the sandbox starts: a prompt would wait for ever on the attempt's terminal.
/// Dropping the future ends a command that is still running.
pub async fn read(policy: &Effective) -> Result<Secrets> {
    if policy.secrets.is_empty() {
        return Ok(Secrets::new());
    }
    let (secrets, outside) = (policy.secrets.clone(), policy.outside.clone());
    let (wanted, _held) = io::pipe()?;
    spawn_blocking(move || read_all(secrets, &outside, &wanted)).await?
}

fn read_all(
    secrets: Vec<BrokeredSecret>,
    outside: &Outside,
    wanted: &PipeReader,
) -> Result<Secrets> {
    let with_value = |secret: BrokeredSecret| {
        let name = &secret.name;
        let value = match &secret.value {
            SecretValue::At(source) => source.read().map_err(Into::into),
            SecretValue::Found(_, value) => Ok(value.clone()),
            SecretValue::Command(script) => {
                run(script, outside, wanted).context("its value_command gave none")
            }
        };
        let value = match value {
            Ok(value) => Some(value),
            Err(error) if secret.optional => {
                log::info!("the attempt runs without the optional secret {name}: {error:#}");
                None
            }
            Err(error) => bail!(
                "the secret {name} has no value: {error:#}; with `optional: true`, attempts run without it"
            ),
        };
        Ok((secret, value))
    };
    secrets.into_iter().map(with_value).collect()
}

/// Its errors go to the caller's stderr, and to no record.
fn run(script: &str, outside: &Outside, wanted: &PipeReader) -> Result<Secret> {
    let mut shell = outside.command("/bin/sh")?;
    let printed = output_of(shell.args(["-c", script]), COMMAND_LIMIT, Some(wanted))?;
    Secret::parse(&printed).map_err(|cause| match cause {
        NoValue::Empty => anyhow!("it printed nothing"),
        NoValue::NotText => anyhow!("what it printed is not UTF-8 text"),
    })
}
