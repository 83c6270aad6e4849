//! The operator's own presets, and what `ams init` adds for a second repository.

use lab::{DUMP_EVERYTHING, Lab, Witness};

const OWN: &str = "home/.config/ams/presets";
const AGENT: &str = "
description: Our agent
agent: true
hosts: [{host: api.test, risk: upload}]
credentials:
  servers: [{endpoint: OURS_URL, variables: {OURS_KEY: OURS_KEY}}]
home_files: [{path: .ours/settings.json, keep: [model]}]
sessions: {paths: [.ours/chats], resume: [--again]}
";

#[test]
fn an_own_preset_works_like_a_built_in_one_and_a_refusal_names_it() {
    let lab = Lab::as_user();
    lab.repo();
    let api = Witness::api(&lab);
    lab.write(format!("{OWN}/ours.yaml"), AGENT);
    lab.write(
        "home/.ours/settings.json",
        r#"{"model": "big", "pin": "hunter2"}"#,
    );
    let program = format!(
        "#!/bin/sh\nmkdir -p ~/.ours/chats; echo said $1 >> ~/.ours/chats/1\n\
         curl -fsS -H \"x-api-key: $OURS_KEY\" https://api.test/ && {{ {DUMP_EVERYTHING}; }}"
    );
    lab.add_to_path(lab.write("tools/bin/ours", program).parent().unwrap());
    lab.set_env("OURS_KEY", "hunter2-0123456789");
    lab.ams("run --run-id r -- ours")
        .run()
        .fails()
        .says("to permit it: --preset ours");
    lab.ams("policy suggest r-a1").run().ok().prints("- ours");
    lab.ams("presets").run().ok().prints("ours: Our agent");

    lab.policy("network: {presets: [ours]}");
    lab.ams("run -- ours hello")
        .run()
        .ok()
        .prints("big")
        .never("hunter2");
    assert_eq!(
        api.take()[0].header("x-api-key"),
        Some("hunter2-0123456789")
    );
    lab.ams("continue")
        .run()
        .ok()
        .prints("said hello\nsaid --again");
}

#[test]
fn a_faulty_one_is_an_error_only_where_it_is_named_and_none_replaces_a_built_in_one() {
    let lab = Lab::new();
    for (name, text, fault) in [
        ("typo", "hots: []", "typo.yaml:1: unknown key `hots`"),
        (
            "escape",
            "\nhome_files: [{path: ../x}]",
            "escape.yaml:2: write a path in the home",
        ),
        (
            "value",
            "home_files: [{path: a.json, set: {a: b}}]",
            "value.yaml:1: write the value in JSON",
        ),
    ] {
        lab.write(format!("{OWN}/{name}.yaml"), text);
        lab.ams(&format!("run --preset {name} -- true"))
            .run()
            .exits(125)
            .says(fault);
    }
    lab.write(
        format!("{OWN}/github.yaml"),
        "hosts: [{host: api.test, risk: upload}]",
    );
    lab.ams("check --preset github api.test").run().exits(1);
    lab.ams("presets")
        .run()
        .ok()
        .says("there is a preset github already");
    lab.ams("run -- true").run().ok().never("typo");
    lab.policy("network:\n  presets: [typo]");
    lab.ams("policy validate")
        .run()
        .exits(2)
        .says("policy.yaml:2")
        .says("hots");
}

#[test]
fn no_attempt_can_write_one() {
    let lab = Lab::new();
    let presets = lab.mkdir(OWN);
    let kept = lab.write("dotfiles/ours.yaml", AGENT);
    std::os::unix::fs::symlink(&kept, presets.join("ours.yaml")).unwrap();
    for directory in [&presets, kept.parent().unwrap()] {
        lab.attempt("--here", "echo {} > new.yaml || echo {} >> ours.yaml")
            .dir(directory)
            .run()
            .fails()
            .says("preset");
    }
    assert_eq!(lab.read(kept), AGENT);
}

#[test]
fn init_in_a_second_repository_offers_what_that_one_adds() {
    let lab = Lab::new();
    lab.repo();
    lab.commit(&[("go.mod", "")]);
    lab.ams("init --yes").run().ok();
    let first = lab.read("home/.config/ams/policy.yaml");
    for (name, manifest, preset, host) in [
        ("second", "Gemfile", "rubygems", "rubygems.org"),
        ("third", "composer.json", "packagist", "repo.packagist.org"),
    ] {
        lab.mkdir(name);
        let there = |line: &str| lab.sh(line).dir(name).run();
        there(&format!(
            "git init -q; touch go.mod {manifest}; git add .; git commit -qm start"
        ))
        .ok();
        there("ams init")
            .ok()
            .says("is unchanged")
            .says(&format!("presets: {preset}\n"));
        there(&format!("ams check {host}")).exits(1);
        there("ams init --yes")
            .ok()
            .says(&format!("added {preset} to"));
        there(&format!("ams check {host} && ams check proxy.golang.org")).ok();
        there("ams init --yes").exits(2).says("needs no preset");
        lab.ams("check").arg(host).run().exits(1);
    }
    assert!(lab.read("home/.config/ams/policy.yaml").starts_with(&first));

    let flow = lab.policy("{network: {}}");
    lab.ams("init --yes")
        .run()
        .exits(2)
        .says("network: {presets: [go]}");
    assert_eq!(lab.read(flow), "{network: {}}");
}
