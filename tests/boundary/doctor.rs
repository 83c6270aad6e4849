//! `ams doctor`, and the commands that describe ams itself.

use lab::Lab;
use serde_json::Value;

use crate::support::{Mounts, in_every_setting, landlock_abi};

fn status<'a>(findings: &'a Value, check: &str) -> &'a Value {
    let found = findings
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["check"] == check);
    &found.unwrap_or_else(|| panic!("no {check} in {findings}"))["status"]
}

#[test]
fn kernel_the_doctor_tries_the_machine_and_says_what_is_weaker() {
    in_every_setting(|lab, mounts| {
        let findings = lab.ams("doctor --json").run().ok().json();
        for check in [
            "kernel",
            "privileges",
            "cgroup2",
            "filter",
            "landlock",
            "resolver",
        ] {
            assert_eq!(status(&findings, check), "ok", "{findings}");
        }
        let expected = |holds| if holds { "ok" } else { "weaker" };
        assert_eq!(
            status(&findings, "namespaces"),
            expected(mounts == Mounts::Private)
        );
        assert_eq!(status(&findings, "signals"), expected(landlock_abi() >= 6));
        assert_eq!(
            status(&findings, "unix sockets"),
            expected(landlock_abi() >= 9)
        );
        lab.assert_clean();
    });
}

#[test]
fn the_doctor_names_what_is_missing() {
    let lab = Lab::as_user();
    lab.write_system(
        "/etc/nsswitch.conf",
        "passwd: files\ngroup: files\nshadow: files\nhosts: files resolve\n",
    );
    lab.ams("doctor").run().exits(1).prints("nsswitch.conf");
    lab.sh("setpriv --no-new-privs ams doctor")
        .run()
        .exits(1)
        .prints("ams serve");
}

#[test]
fn the_bpf_programs_log_when_asked() {
    let lab = Lab::new();
    lab.web();
    let fetch = || lab.ams("run --allow api.test -- curl -s4 api.test");
    fetch()
        .env("AMS_DEBUG", "kernel")
        .run()
        .ok()
        .says("198.51.100.10 port 80, sent to port");
    fetch().run().ok().never("kernel:");
}

#[test]
fn completions_and_the_man_page_cover_the_commands() {
    let lab = Lab::new();
    let complete = "source <(ams completions bash); COMP_WORDS=(ams run --perm) COMP_CWORD=2; _ams ams --perm run; echo $COMPREPLY";
    lab.cmd("bash")
        .args(["-c", complete])
        .run()
        .ok()
        .prints("--permissive");
    lab.ams("completions zsh").run().ok().prints("#compdef ams");
    lab.ams("man")
        .run()
        .ok()
        .prints(".TH ams 1")
        .prints("AMS POLICY SHOW")
        .never("announce");
}
