//! A merge check has the attempt's rules, and nothing that the attempt wrote but its branch.

use super::*;

#[test]
fn a_check_has_the_attempts_rules_presets_and_grants_and_no_others() {
    let lab = lab_with_repo();
    lab.web();
    lab.write("home/.npmrc", "registry=https://dl.test/\n");
    lab.sh("ams request cdn.test --reason needed && ams approve r1")
        .run()
        .ok();
    lab.name("cdn.test", &[lab::hosts::API]);
    let reach = "curl -fsS https://api.test && curl -fsS https://dl.test && getent hosts cdn.test";
    lab.policy(&format!(
        "workspace: {{validate: '{reach} && ! curl -s https://other.test'}}"
    ));
    for (run, options) in [
        ("rule", "--allow api.test"),
        ("preset", "--preset npm"),
        ("both", "--allow api.test --preset npm"),
    ] {
        lab.attempt(&format!("--run-id {run} {options}"), EDIT)
            .run()
            .ok();
    }
    lab.ams("merge rule").run().exits(1).says("wanted dl.test");
    lab.ams("merge preset")
        .run()
        .exits(1)
        .says("wanted api.test");
    lab.ams("merge both").run().ok().says("wanted other.test");
    assert_tidy(&lab);
}

#[test]
fn a_check_sees_no_cache_home_or_tmp_that_the_attempt_or_an_earlier_check_wrote() {
    let lab = lab_with_repo();
    let files = "~/.npm/poison ~/.cache/poison ~/poison /tmp/poison $TMPDIR/poison";
    let check = format!("for file in {files}; do test ! -e $file || exit 1; done; touch {files}");
    lab.policy(&format!(
        "workspace: {{validate: {check:?}, health: {check:?}}}"
    ));
    work(&lab, "x", &format!("{EDIT}; touch {files}"));
    work(&lab, "next", "test -e ~/.npm/poison");
    lab.ams("merge x")
        .run()
        .ok()
        .says("running workspace.health");
    assert_tidy(&lab);
}

#[test]
fn a_revocation_reaches_a_running_check() {
    let lab = lab_with_repo();
    lab.web();
    lab.sh("ams request api.test --reason needed && ams approve r1")
        .run()
        .ok();
    let check = "for _ in $(seq 900); do curl -fsS https://api.test || exit 3; sleep 0.1; done";
    lab.policy(&format!("workspace: {{validate: {check:?}}}"));
    work(&lab, "x", EDIT);
    let merge = lab.ams("merge").spawn();
    merge.wait_for_stderr("api.test\n");
    lab.ams("revoke r1").run().ok();
    merge.wait().exits(1).says("failed with status 3");
}
