//! The first page of `ams --help`, by task.

use anstyle::Style;
use clap::Command;

/// Each with its commands and its examples.
const TASKS: [(&str, &[&str], &[&str]); 6] = [
    (
        "Run",
        &["run", "continue", "stop"],
        &["ams run -- claude", "ams run --ask --detach -- codex"],
    ),
    (
        "Follow a running attempt",
        &["watch", "attach", "shell", "list", "show", "log"],
        &["ams shell -- npm test"],
    ),
    (
        "Review and land",
        &["diff", "report", "merge", "push", "discard", "gc"],
        &["ams diff --stat fix-a1 fix-a2", "ams merge --squash fix-a2"],
    ),
    (
        "Answer refusals",
        &[
            "allow", "requests", "approve", "reject", "revoke", "check", "why", "request",
        ],
        &["ams allow api.example.com --for 2h"],
    ),
    (
        "Set up",
        &[
            "init",
            "policy",
            "presets",
            "db",
            "doctor",
            "completions",
            "man",
        ],
        &["ams init --preset npm"],
    ),
    ("Serve", &["serve", "shim"], &[]),
];

pub fn by_task(command: Command) -> Command {
    let (bold, heading) = (Style::new().bold(), Style::new().bold().underline());
    let mut page = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for (task, names, examples) in TASKS {
        page += &format!("\n{heading}{task}:{heading:#}\n");
        for name in names {
            let about = command
                .find_subcommand(name)
                .and_then(Command::get_about)
                .map(ToString::to_string);
            page += &format!("  {bold}{name:12}{bold:#} {}\n", about.unwrap_or_default());
        }
        page.extend(examples.iter().map(|example| format!("    $ {example}\n")));
    }
    command.help_template(page + &format!("\n{heading}Options:{heading:#}\n{{options}}\n\n`ams help COMMAND` has a command's options."))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_has_its_task_and_every_example_parses() {
        let command = crate::cli::Cli::command();
        let shown = command
            .get_subcommands()
            .filter(|one| !one.is_hide_set())
            .map(Command::get_name);
        assert_eq!(
            BTreeSet::from_iter(shown),
            TASKS
                .iter()
                .flat_map(|(_, names, _)| names.iter().copied())
                .collect()
        );
        for example in TASKS.iter().flat_map(|(.., examples)| *examples) {
            command
                .clone()
                .try_get_matches_from(example.split(' '))
                .unwrap();
        }
    }
}
