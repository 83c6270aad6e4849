//! `ams shell` and `ams attach`.

use std::ffi::OsString;

use anyhow::{Context, Result};

use super::messages::say;
use super::options::Running;
use crate::attempt;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: the command's own; 125 if ams itself failed; 126 and 127 as in a shell."
)]
pub struct Shell {
    #[command(flatten)]
    running: Running,
    /// The command and its arguments [default: your shell]
    #[arg(last = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Shell {
    pub fn run(self) -> Result<u8> {
        let (catalog, record) = self.running.find()?;
        attempt::shell(&catalog, &record, self.command, false)
    }
}

/// Returns the attempt's exit code, or 0 if the user has detached.
pub fn attach(running: Running) -> Result<u8> {
    let (catalog, record) = running.find()?;
    let id = &record.attempt_id;
    if attempt::attach(&catalog, &record)? {
        say(format_args!(
            "{id} goes on: `ams attach {id}` returns to it, and `ams stop {id}` ends it"
        ));
        return Ok(0);
    }
    let record = attempt::wait_for_end(&catalog, id)?;
    let code = record.exit_code.and_then(|code| code.try_into().ok());
    let code =
        code.with_context(|| format!("{id} has lost its supervisor: `ams gc` saves its work"))?;
    attempt::closing_lines(&record, None, false)
        .iter()
        .chain(catalog.remarks(id)?.all())
        .for_each(say);
    Ok(code)
}
