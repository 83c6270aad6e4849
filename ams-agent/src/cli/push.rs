//! `ams push`.

use anyhow::Result;
use shell_words::quote;

use super::merge;
use super::messages::say;
use crate::attempt::{self, Latest, Pushed};
use crate::enforcer::client::Link;
use crate::types::record::Record;

#[derive(clap::Args)]
#[group(id = "push")]
pub struct Args {
    #[command(flatten)]
    landing: merge::Args,
    /// The branch on the origin [default: the attempt's own]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

impl Args {
    /// False if it was not pushed.
    pub fn run(self, link: &mut Link) -> Result<bool> {
        let (chosen, options) = (&self.landing.chosen, self.landing.options());
        let (catalog, record) = chosen.find(Latest::OnlyHere)?;
        let (record, pushed) = attempt::push(
            &catalog,
            &record.attempt_id,
            self.branch.as_deref(),
            options,
            link,
        )?;
        let pushed = match pushed {
            Ok(pushed) => pushed,
            Err(why) => return chosen.conclude(&record, &why).map(|()| false),
        };
        if options.message.is_some() && !options.squash {
            say(
                "without --squash the commits go as they are, and --message is only the pull request's title",
            );
        }
        chosen.conclude(
            &record,
            &format!("pushed {} to origin/{}", record.attempt_id, pushed.branch),
        )?;
        say(format_args!(
            "next: {}",
            opening(&record, &pushed, options.message)
        ));
        Ok(true)
    }
}

/// The command that opens a pull request.
fn opening(
    record: &Record,
    Pushed {
        branch,
        target,
        origin,
    }: &Pushed,
    message: Option<&str>,
) -> String {
    let id = &record.attempt_id;
    let title = message
        .and_then(|text| text.lines().next())
        .map(str::to_owned)
        .or(record.title.as_ref().map(ToString::to_string));
    let (title, report) = (
        title.unwrap_or_else(|| format!("Work of {id}")),
        format!("ams report {id} --markdown"),
    );
    let (branch, title) = (quote(branch), quote(&title));
    let into = |option| {
        target
            .as_ref()
            .map(|target| format!(" {option} {}", quote(target)))
            .unwrap_or_default()
    };
    match origin
        .as_ref()
        .is_some_and(|origin| origin.host().to_string().contains("gitlab"))
    {
        true => format!(
            r#"glab mr create --source-branch {branch}{} --title {title} --description "$({report})""#,
            into("--target-branch")
        ),
        false => format!(
            "{report} | gh pr create --head {branch}{} --title {title} --body-file -",
            into("--base")
        ),
    }
}
