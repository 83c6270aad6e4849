//! The sandbox's first process, from which all its commands come.

use std::fs;

use lab::{Lab, remembers};

use crate::support::in_every_setting;

fn with_setup(setup: &str) -> Lab {
    let lab = Lab::as_user();
    lab.repo();
    lab.policy(&format!("workspace: {{setup: {setup:?}}}"));
    lab
}

#[test]
fn kernel_setup_and_the_command_share_one_tmp_and_one_domain() {
    let lab =
        with_setup("echo kept > /dev/shm/note; sleep 600 > /dev/null 2>&1 & echo $! > /tmp/server");
    let run = lab.attempt("", "kill $(cat /tmp/server) && cat /dev/shm/note");
    run.run().ok().prints("kept");
    assert!(!lab.path("tmp/server").exists());
    lab.attempt("--here", "cat /tmp/server").run().fails();
    lab.assert_clean();
}

#[test]
fn kernel_init_holds_no_secret_and_can_be_neither_traced_nor_robbed() {
    const SECRET: &str = "a-key-that-stays-outside";
    in_every_setting(|lab, _| {
        lab.policy("secrets: {API_KEY: {hosts: [api.test]}}");
        let run = lab
            .ams("run -- python3 -ISc")
            .arg(include_str!("programs/rob_init.py"));
        let mut run = run.env("API_KEY", SECRET).spawn();
        run.wait_for_stdout("ready");
        // Where init clones itself into the cgroup, the first one may still be on its way out.
        let inside = fs::read_to_string(lab.cgroups()[0].join("cgroup.procs")).unwrap();
        let inits = lab
            .processes()
            .into_iter()
            .filter(|(_, name)| name == "ams-init");
        let init = inits
            .map(|(pid, _)| pid)
            .find(|pid| inside.lines().any(|line| line == pid.to_string()))
            .unwrap();
        assert!(remembers(lab.process("ams-supervisor"), SECRET) && !remembers(init, SECRET));
        assert_eq!(fs::read(format!("/proc/{init}/environ")).unwrap(), b"");
        run.send(&format!("{init}\n"));
        run.wait().ok().prints("held");
        lab.assert_clean();
    });
}

#[test]
fn an_attack_on_init_changes_no_exit_status_and_hangs_nothing() {
    let signal = |name, then: u8| {
        let is_own_init =
            "grep -qx ams-init $p/comm && [ \"$(cat $p/cgroup)\" = \"$(cat /proc/$$/cgroup)\" ]";
        format!(
            "for p in /proc/[0-9]*; do {is_own_init} && kill -{name} ${{p#/proc/}} && exit {then}; done 2> /dev/null; exit 9"
        )
    };
    for name in ["TERM", "STOP"] {
        let lab = with_setup(&signal(name, 0));
        lab.attempt("", &signal("KILL", 7)).run().exits(7);
        lab.assert_clean();
    }
    let lab = with_setup(&signal("KILL", 0));
    lab.attempt("", "echo sta''rted")
        .run()
        .exits(125)
        .says("an earlier command may have killed it")
        .never("started");
    lab.assert_clean();
}

#[test]
fn setup_gets_no_terminal_to_wait_on() {
    let lab = with_setup("(: < /dev/tty) 2> /dev/null || echo setup has none");
    lab.on_terminal("ams run -- sh -c 'echo the command has one > /dev/tty'")
        .wait()
        .ok()
        .prints("setup has none")
        .prints("the command has one");
}

#[test]
fn a_long_command_line_and_the_callers_file_limit_arrive_whole() {
    let lab = Lab::as_user();
    let script =
        r#"ulimit -Sn 200; exec ams run -q -- sh -c 'printf %s "$@" | wc -c; ulimit -Sn' - "$@""#;
    let run = lab.sh(script).arg("-").args(vec!["x".repeat(100_000); 8]);
    assert_eq!(run.run().ok().text(), "800000\n200");
}

#[test]
fn a_directory_on_path_that_cannot_be_searched_hides_no_program() {
    let lab = Lab::as_user();
    let closed = lab.mkdir("work/closed");
    lab.sh("chmod 0 closed").run().ok();
    lab.add_to_path(closed);
    lab.ams("run -- no-such-program").run().exits(127);
    lab.write("work/script", "echo without a first line");
    lab.sh("chmod +x script; ams run -- ./script")
        .run()
        .ok()
        .prints("without a first line");
}

#[test]
fn git_gets_no_terminal_to_wait_on_while_it_prepares_the_workspace() {
    let lab = with_setup("true");
    let git = lab.sh("command -v git").run().ok().text();
    let asked = lab.path("work/asked").display().to_string();
    let wrapper = format!("#!/bin/sh\nhead -1 /dev/tty 2> {asked}\nexec {git} \"$@\"\n");
    lab.add_to_path(lab.write("asking/git", wrapper).parent().unwrap());
    lab.on_terminal("ams run -- true").wait().ok();
    assert!(lab.read("work/asked").contains("/dev/tty"));
}
