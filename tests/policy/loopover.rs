//! A loopover operator's file as the policy.

use lab::Lab;

use crate::support::{allows, rules};

fn allowing(host: &str) -> String {
    format!(r#"{{"submissionMode": "observe", "networkAllowlist": {{"extraHosts": ["{host}"]}}}}"#)
}

#[test]
fn its_ecosystems_and_hosts_are_enforced() {
    let lab = Lab::new();
    lab.web();
    lab.write("home/.npmrc", "registry=https://npm.test/\n");
    let yaml = "maxIterations: 3\nnetwork: {allow: [other.test]}\nnetworkAllowlist:\n  \
                ecosystems: [npm, cobol]\n  extraHosts: [API.test, '*.cdn.test', 'dl.test:22']\n";
    lab.write("home/.config/loopover-miner/.loopover-ams.yml", yaml);

    let script = "curl -fsS https://api.test/ https://npm.test/ && curl -fsS https://other.test/";
    let attempt = lab
        .attempt("", script)
        .run()
        .fails()
        .prints("api.test\nnpm.test")
        .denied("other.test");

    attempt
        .says("line 4: \"cobol\" is left out")
        .says("\"*.cdn.test\" is left out");
    assert!(lab.hits("other.test").is_empty());
    assert_eq!(rules(&lab, ""), ["allow api.test", "allow npm.test"]);
}

#[test]
fn each_place_gives_way_to_the_next() {
    let lab = Lab::new();
    let only = |host: &str| assert_eq!(rules(&lab, ""), [format!("allow {host}")]);
    let directory = "home/.config/loopover-miner";
    lab.write(
        format!("{directory}/.github/loopover-ams.json"),
        allowing("a.test"),
    );
    only("a.test");
    lab.write(
        format!("{directory}/.loopover-ams.json"),
        allowing("b.test"),
    );
    only("b.test");
    lab.write(
        format!("{directory}/.loopover-ams.yml"),
        "maxIterations: 3\n",
    );
    assert!(rules(&lab, "").is_empty());
    lab.write("miner/.loopover-ams.yml", allowing("c.test"));
    lab.set_env(
        "LOOPOVER_MINER_CONFIG_DIR",
        lab.path("miner").to_str().unwrap(),
    );
    only("c.test");
    lab.set_env(
        "LOOPOVER_MINER_AMS_POLICY_PATH",
        lab.path("one.conf").to_str().unwrap(),
    );
    assert!(rules(&lab, "").is_empty());
    lab.write("one.conf", allowing("d.test"));
    only("d.test");
    lab.write_system("/etc/ams/policy.yaml", "network: {allow: e.test}");
    only("e.test");
    lab.policy("network: {allow: f.test}");
    only("f.test");
    lab.set_env(
        "AMS_POLICY",
        lab.write("any-name", allowing("g.test")).to_str().unwrap(),
    );
    only("g.test");
    assert!(
        allows(&lab, "d.test --policy ../one.conf") && !allows(&lab, "g.test --policy ../one.conf")
    );
}

#[test]
fn a_file_too_large_for_loopover_is_refused() {
    let lab = Lab::new();
    let path = "home/.config/loopover-miner/.loopover-ams.json";
    lab.write(path, format!("{:8192}", allowing("a.test")));
    assert!(allows(&lab, "a.test"));
    lab.write(path, format!("{:8193}", allowing("a.test")));
    lab.ams("check a.test")
        .run()
        .exits(2)
        .says("loopover ignores one of over 8192");
}
