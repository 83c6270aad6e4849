//! `ams check`, `init`, `presets`, and `policy show`, `validate` and `schema`.

use lab::Lab;
use serde_json::json;

use crate::support::{allows, rules, text};

const EXAMPLE: &str = include_str!("../../policies/example.yaml");

#[test]
fn check_names_the_rule_or_the_remedy_and_sends_nothing() {
    let lab = Lab::new();
    lab.policy(
        "network:\n  allow:\n    - '*.cdn.test'\n    - 0.0.0.0/0:*\n  deny: [up.cdn.test]\n",
    );
    let wire = lab.wire();

    lab.ams("check https://assets.cdn.test/x")
        .run()
        .ok()
        .prints("*.cdn.test")
        .prints("policy.yaml:3");
    lab.ams("check up.cdn.test")
        .run()
        .exits(1)
        .prints("denies up.cdn.test")
        .prints("policy.yaml:5")
        .never("--allow");
    lab.ams("check assets.cdn.test:22")
        .run()
        .exits(1)
        .prints("--allow assets.cdn.test:22");
    lab.ams("check udp://assets.cdn.test:443").run().exits(1);
    lab.ams("check 169.254.169.254:80")
        .run()
        .exits(1)
        .prints("cloud metadata");
    lab.ams("check localhost:5432")
        .run()
        .exits(1)
        .prints("--allow localhost:5432");
    lab.ams("check *.cdn.test")
        .run()
        .exits(2)
        .says("name one destination");
    let answer = lab
        .ams("check db.test:5432 --allow db.test:5432 --json")
        .run()
        .ok()
        .json();
    assert_eq!(
        (&answer["allowed"], &answer["origin"]),
        (&json!(true), &json!("--allow"))
    );

    assert!(wire.packets().is_empty() && lab.queries().is_empty());
}

#[test]
fn show_tells_where_each_rule_came_from() {
    let lab = Lab::new();
    lab.repo();
    lab.git(["remote", "add", "origin", "git@git.test:acme/shop.git"]);
    lab.write_system(
        "/etc/apt/sources.list",
        "deb http://dl.test/os stable main\n",
    );
    let file = lab.policy(
        "network: {allow: [a.test], presets: [maven], proxy: 'http://u:hunter2@proxy.corp.test:3128'}\n\
         repos:\n  https://git.test/acme/shop:\n    network: {allow: [b.test]}\n",
    );
    let shown = lab
        .ams("policy show --json --allow c.test")
        .run()
        .ok()
        .never("hunter2")
        .json();
    let origin = |rule: &str| {
        let found = shown["rules"]
            .as_array()
            .unwrap()
            .iter()
            .find(|sourced| sourced["rule"] == rule);
        text(&found.unwrap()["origin"]).replace(file.to_str().unwrap(), "FILE")
    };
    assert_eq!(
        [
            "a.test",
            "b.test",
            "c.test",
            "repo1.maven.org",
            "dl.test",
            "git.test:22"
        ]
        .map(origin),
        [
            "FILE:1",
            "FILE:4 (repository https://git.test/acme/shop)",
            "--allow",
            "preset maven",
            "os_packages",
            "git_remote"
        ]
    );
    lab.ams("policy show")
        .run()
        .ok()
        .prints("http://proxy.corp.test:3128")
        .prints("git_remote")
        .never("hunter2");
}

#[test]
fn the_record_holds_the_digest_that_show_prints() {
    let lab = Lab::new();
    lab.policy("network: {allow: [api.test]}");
    let digest = |options: &str| {
        lab.ams("policy show --json")
            .words(options)
            .run()
            .ok()
            .json()["digest"]
            .clone()
    };
    assert_eq!(
        lab.attempt("", "true").run().ok().record()["policy_digest"],
        digest("")
    );
    assert_ne!(digest("--allow other.test"), digest(""));
}

#[test]
fn init_proposes_presets_and_turns_on_only_those_confirmed() {
    let lab = Lab::new();
    lab.repo();
    lab.commit(&[("go.mod", ""), ("web/Gemfile", "")]);

    lab.ams("init")
        .run()
        .ok()
        .says("proposed")
        .says("go, rubygems");
    lab.ams("policy validate")
        .run()
        .ok()
        .prints("policy.yaml is valid");
    assert!(rules(&lab, "").is_empty());
    lab.ams("init --yes").run().exits(2).says("--force");

    // `script` gives it a terminal to ask on.
    lab.sh("script -qec 'ams init --force' /dev/null")
        .stdin("y\nn\nn\nn\n")
        .run()
        .ok()
        .prints("allow go");
    assert!(allows(&lab, "proxy.golang.org") && !allows(&lab, "rubygems.org"));
}

#[test]
fn presets_label_every_host_with_its_risk() {
    let lab = Lab::new();
    let presets = lab.ams("presets --json").run().ok().json();
    let presets = presets.as_array().unwrap();
    let names: Vec<_> = presets.iter().map(|preset| text(&preset["name"])).collect();
    assert_eq!(
        names.join(" "),
        "npm pypi crates conda go rubygems packagist maven gradle nuget rustup github gitlab bitbucket claude codex gemini opencode aider"
    );
    for preset in presets {
        let hosts = preset["hosts"].as_array().unwrap();
        assert!(!hosts.is_empty());
        assert!(
            hosts
                .iter()
                .all(|host| matches!(text(&host["risk"]), "download" | "signal" | "upload"))
        );
    }
    lab.ams("presets github")
        .run()
        .ok()
        .prints("upload    api.github.com")
        .prints("download  codeload.github.com");
    lab.ams("presets github:read")
        .run()
        .ok()
        .prints("POST github.com /*/*/git-upload-pack")
        .never("lfs.github.com");
}

#[test]
fn the_committed_schema_is_current() {
    let printed = Lab::new().ams("policy schema").run().ok().stdout;
    let committed = include_str!("../../policies/policy.schema.json");
    assert!(
        printed == committed,
        "run `ams policy schema > policies/policy.schema.json`"
    );
}

#[test]
fn ams_and_the_schema_agree_on_the_example_and_on_a_misspelt_key() {
    let lab = Lab::new();
    lab.tool(&lab::tools::SCHEMATHESIS);
    lab.write(
        "work/schema.json",
        include_str!("../../policies/policy.schema.json"),
    );
    let check = "import json, yaml, jsonschema_rs
jsonschema_rs.validate(json.load(open('schema.json')), yaml.safe_load(open('policy.yaml')))";
    for (policy, code) in [
        (EXAMPLE, 0),
        (&EXAMPLE.replace("name_check", "namecheck"), 2),
        (&EXAMPLE.replace("ledger:", "leger:"), 2),
    ] {
        lab.write("work/policy.yaml", policy);
        lab.ams("policy validate policy.yaml").run().exits(code);
        lab.cmd("python3").args(["-c", check]).run().exits(code / 2);
    }
}

#[test]
fn a_denied_path_is_denied_in_every_encoding() {
    let lab = Lab::new();
    lab.policy("network: {allow: npm.test, deny: ['npm.test /@acme/** /a%2bb']}");
    for path in ["@acme/x", "%40acme/x", "%2540acme/x", "a+b", "a%2Bb"] {
        assert!(!allows(&lab, &format!("https://npm.test/{path}")), "{path}");
    }
    assert!(allows(&lab, "https://npm.test/%40other/x"));
}
