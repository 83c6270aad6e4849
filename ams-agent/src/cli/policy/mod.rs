//! `ams policy`.

mod show;
mod suggest;

use super::table::print_json;
use crate::policy::json_schema;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the policy in force, and where each rule came from
    Show(show::Show),
    /// Check a policy file, with all its sections
    Validate(show::Validate),
    /// Turn an attempt's refusals into the rules that it needed
    Suggest(suggest::Suggest),
    /// Print the policy's JSON Schema, for editors
    Schema {
        /// It is JSON either way
        #[arg(long, hide = true)]
        json: bool,
    },
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Show(command) => command.run(),
            Self::Validate(command) => command.run(),
            Self::Suggest(command) => command.run(),
            Self::Schema { .. } => Ok(print_json(&json_schema())?),
        }
    }
}
