//! `ams continue`.

use std::ffi::OsString;

use super::run::AttemptOptions;
use crate::attempt::Continuing;
use crate::enforcer::client::Link;

#[derive(clap::Args)]
#[command(
    after_help = "It has the code, ignored files, conversation and options of the attempt that it \
    continues. Options that repeat are added to those. The exit status is as for `ams run`."
)]
pub struct Args {
    /// An attempt, or a run for its latest; an earlier attempt rewinds [default: this repository's latest]
    id: Option<String>,
    #[command(flatten)]
    options: AttemptOptions,
    /// Keep none of the earlier attempt's options
    #[arg(long)]
    reset_options: bool,
    /// The command and its arguments [default: the agent, in its conversation]
    #[arg(last = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self, link: &mut Link) -> anyhow::Result<u8> {
        self.options.run(link, |spec| {
            spec.commands
                .extend(Some(self.command).filter(|words| !words.is_empty()));
            spec.continues = Some(Continuing {
                name: self.id,
                resets_options: self.reset_options,
            });
        })
    }
}
