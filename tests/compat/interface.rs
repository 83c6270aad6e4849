//! Commands, flags, schemas and the meaning of policies only ever gain.

use lab::ams_binary;
use lab::release::Release;
use lab::release::interface::{Interface, flags, record_schema, subcommands};

use crate::losses::{self, Direction};
use crate::support::{assert_keeps, assert_nothing_lost, text};

#[test]
fn no_command_or_flag_goes() {
    let today = Interface::of(&ams_binary());
    for release in Release::all() {
        let mut lost = Vec::new();
        for (command, old) in release.read_json("commands.json").as_object().unwrap() {
            let (parent, name) = command.rsplit_once(' ').unwrap_or(("", command));
            if !name.is_empty() && !subcommands(&today.help(parent)).contains(name) {
                lost.push(format!("ams {command}"));
                continue;
            }
            let new = flags(&today.help(command));
            let old = old.as_array().unwrap().iter().map(text);
            let gone = old.filter(|flag| !new.contains(*flag));
            lost.extend(gone.map(|flag| format!("ams {command} {flag}")));
        }
        assert_nothing_lost(&release.name, lost);
    }
}

#[test]
fn a_policy_keeps_its_digest_and_its_json_only_gains() {
    let today = Interface::of(&ams_binary());
    for release in Release::all() {
        for case in release.read_json("policies.json").as_array().unwrap() {
            let [file, policy, options] = ["file", "text", "options"].map(|key| text(&case[key]));
            let what = format!("{}: {file} {options}", release.name);
            assert_keeps(&what, &case["shown"], &today.policy(file, policy, options));
        }
    }
}

#[test]
fn the_schema_of_policies_only_gains() {
    let new = Interface::of(&ams_binary()).policy_schema();
    for release in Release::all() {
        let old = release.read_json("policy.schema.json");
        let lost = losses::in_schema(&old, &new, Direction::Input);
        assert_nothing_lost(&release.name, lost);
    }
}

#[test]
fn the_api_and_the_schema_of_records_only_gain() {
    let openapi = Interface::of(&ams_binary()).openapi();
    for release in Release::all() {
        let old = release.read_json("record.schema.json");
        let mut lost = losses::in_schema(&old, &record_schema(&openapi), Direction::Output);
        let old = release.read_json("openapi.json");
        lost.extend(losses::in_openapi(&old, &openapi));
        assert_nothing_lost(&release.name, lost);
    }
}
