//! The host agent's socket.

use lab::{Cmd, Lab};

use crate::server::start_agent;

fn caller<'a>(lab: &'a Lab, mode: &str) -> Cmd<'a> {
    let script = lab.write("srv/caller.py", include_str!("caller.py"));
    lab.cmd("python3").arg(script).arg(mode)
}

/// So that only the agent can be the enforcer.
fn lab_without_sudo() -> Lab {
    let lab = Lab::as_user();
    lab.write_system("/etc/sudoers", "");
    lab
}

#[test]
fn malformed_oversized_and_slow_messages_get_a_typed_refusal() {
    let lab = lab_without_sudo();
    let _agent = start_agent(&lab);
    let bad = caller(&lab, "bad_messages").spawn();
    lab.attempt("", "echo served").run().ok().prints("served");
    assert_eq!(
        bad.wait().ok().text(),
        "malformed\n".repeat(4) + "version\nslow"
    );
    lab.attempt("", "echo served").run().ok().prints("served");
}

#[test]
fn a_user_at_the_limit_of_connections_starves_no_other() {
    let lab = lab_without_sudo();
    let _agent = start_agent(&lab);
    let crowd = caller(&lab, "crowd").user(0).spawn();
    crowd.wait_for_stdout("busy");
    let mut refused = lab.ams("run -- echo ran").user(0);
    refused = refused.env("AMS_STATE_DIR", lab.path("roots-state"));
    refused.run().exits(125).says("limit of 256").never("ran\n");
    lab.attempt("", "echo served").run().ok().prints("served");
    crowd.wait().ok();
}

#[test]
fn kernel_the_agent_admits_only_its_callers_own_child() {
    let lab = lab_without_sudo();
    let _agent = start_agent(&lab);
    let neighbour = lab
        .cmd("setpriv")
        .words("--no-new-privs sh -c 'echo up; exec cat'")
        .spawn();
    neighbour.wait_for_stdout("up");
    let asked = caller(&lab, "admit").arg(neighbour.pid().to_string());
    assert_eq!(
        asked.run().ok().text(),
        "neighbour: not own child, unmoved\nitself: not own child, unmoved\n\
         grandchild: not own child, unmoved\n\
         child that may gain privileges: not own child, unmoved\nchild: done, moved"
    );
    neighbour.wait().ok();
    lab.assert_clean();
}

#[test]
fn a_run_waits_for_an_agent_that_restarts_but_not_for_ever() {
    let lab = lab_without_sudo();
    let agent = start_agent(&lab);
    agent.signal(libc::SIGTERM);
    agent.wait().ok();
    let gone = lab.attempt("", "echo served").run().exits(125);
    gone.says("waiting up to 5s").says("start `ams serve`");

    // The next agent starts out of sight, since that may take longer than a run waits.
    let as_root = |script: &str| lab.sh(script).user(0).run().ok();
    as_root("mv /run/ams/ams.sock /run/ams/dead");
    let _agent = start_agent(&lab);
    as_root("cd /run/ams && mv ams.sock live && mv dead ams.sock");
    let weak_root = "--bounding-set -bpf,-sys_admin,-net_admin ams run -- echo served";
    let weak_root = lab.cmd("setpriv").words(weak_root).user(0);
    let weak_root = weak_root.env("AMS_STATE_DIR", lab.path("root-state"));
    let waiting = [lab.attempt("", "echo served").spawn(), weak_root.spawn()];
    for run in &waiting {
        run.wait_for_stderr("waiting up to");
    }
    as_root("mv /run/ams/live /run/ams/ams.sock");
    for run in waiting {
        run.wait().ok().prints("served");
    }
}

#[test]
fn a_socket_without_its_agent_does_not_delay_those_who_have_sudo() {
    let lab = Lab::as_user();
    let agent = start_agent(&lab);
    agent.signal(libc::SIGTERM);
    agent.wait().ok();
    lab.attempt("", "true").run().ok().never("waiting");
}

#[test]
fn only_the_sockets_group_may_use_it() {
    let lab = lab_without_sudo();
    let _agent = start_agent(&lab);
    let stranger = lab.ams("run -- echo ran").user(1001).run();
    stranger.exits(125).says("socket_group").never("ran\n");
    lab.attempt("", "echo served").run().ok().prints("served");
}

#[test]
fn kernel_the_agent_reclaims_only_its_callers_own_orphans() {
    let lab = lab_without_sudo();
    let _agent = start_agent(&lab);
    for (owner, answer) in [(1001, "done system"), (lab::USER_ID, "done done")] {
        let token = format!("{:024x}", fastrand::u128(..1 << 96));
        let orphan = lab.cgroup().join(format!("ams-{token}"));
        std::fs::create_dir(&orphan).unwrap();
        let mut survivor = lab
            .sh("echo up; exec cat")
            .user(owner)
            .cgroup(&orphan)
            .spawn();
        survivor.wait_for_stdout("up");
        assert_eq!(caller(&lab, "reclaim").arg(token).run().ok().text(), answer);
        let is_foreign = owner != lab::USER_ID;
        assert_eq!(orphan.exists(), is_foreign);
        lab::wait_until("its fate", || survivor.is_alive() == is_foreign);
    }
}

#[test]
fn a_spare_enforcer_serves_one_attempt_and_none_is_missed_or_left() {
    let lab = lab_without_sudo();
    lab.web();
    let agent = start_agent(&lab);
    let child = |name: &str| {
        let children = format!("/proc/{0}/task/{0}/children", agent.pid());
        let children = std::fs::read_to_string(children).unwrap();
        let is_named = |pid: &&str| read(pid, "comm").trim() == name;
        (children.split_whitespace().find(is_named)).map(str::to_owned)
    };
    let ready_spare = || {
        lab::wait_for("a spare with its programs", || {
            let spare = child("ams-spare").ok_or("there is none")?;
            let files = std::fs::read_dir(format!("/proc/{spare}/fd")).unwrap();
            let mut files = files.flat_map(|file| std::fs::read_link(file.unwrap().path()));
            let is_loaded = files.any(|file| file.ends_with("anon_inode:bpf-prog"));
            is_loaded.then_some(spare).ok_or("it has none")
        })
    };
    let first = ready_spare();
    let held = lab.attempt("--allow 198.51.100.10:80", "echo up; exec cat");
    let held = held.spawn();
    held.wait_for_stdout("up");
    assert_eq!(child("ams-enforcer"), Some(first));

    // The next has none of that attempt's rules.
    ready_spare();
    let fetch = "curl -fsS http://198.51.100.10/";
    lab.attempt("", fetch).run().fails().denied("198.51.100.10");
    lab.sh(&format!("kill -9 {}", ready_spare()))
        .user(0)
        .run()
        .ok();
    lab.attempt("--allow 198.51.100.10:80", fetch).run().ok();
    held.wait().ok();

    let last = ready_spare();
    agent.signal(libc::SIGTERM);
    agent.wait().ok();
    lab::wait_until("the spare to end", || read(&last, "cmdline").is_empty());
}

/// Empty once the process has gone.
fn read(pid: &str, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}
