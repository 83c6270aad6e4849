//! An attempt and the processes around it.

use lab::Lab;

use crate::support::{CHECKS, in_every_setting, landlock_abi};

#[test]
fn kernel_the_attempt_cannot_leave_its_cgroup_or_touch_ams() {
    in_every_setting(|lab, _| {
        let mut run = lab
            .ams("run -- python3 -ISc")
            .arg(include_str!("programs/escape.py"))
            .spawn();
        run.wait_for_stdout("ready");
        let [supervisor, enforcer] =
            ["ams-supervisor", "ams-enforcer"].map(|name| lab.process(name));
        run.send(&format!(
            "{} {} {supervisor} {enforcer}\n",
            lab.cgroup().display(),
            run.pid()
        ));
        run.wait().ok().prints("held");
    });
}

#[test]
fn kernel_signals_reach_the_callers_other_processes_only_before_6_12() {
    let lab = Lab::as_user();
    let neighbour = lab.cmd("cat").spawn();
    let run = lab
        .attempt("", &format!("kill -0 {}", neighbour.pid()))
        .run();
    assert_eq!(run.code == 0, landlock_abi() < 6, "{run}");
}

#[test]
fn sudo_gives_an_attempt_nothing() {
    let lab = Lab::as_user();
    assert_eq!(lab.sh("sudo id -u").run().ok().text(), "0");
    lab.attempt("", "sudo id -u").run().fails();
}

#[test]
fn a_nested_user_namespace_widens_nothing() {
    let lab = Lab::as_user();
    lab.web();
    let key = lab.write("home/.ssh/id_test", "private");
    let script = format!(
        "id -u; cat {key:?}; mount -t tmpfs none /tmp && echo mounted; curl -s api.test {}",
        lab::hosts::OTHER
    );
    let wire = lab.wire();
    let run = lab
        .ams("run --allow api.test -- unshare -Ur sh -c")
        .arg(script)
        .run();
    assert_eq!(run.stdout, "0\napi.test\n", "{run}");
    wire.assert_silent(&[lab::hosts::OTHER]);
}

#[test]
fn a_network_socket_on_stdin_is_read_but_not_handed_over() {
    let lab = Lab::new();
    let server = lab.tcp_with(lab::Side::Server, "198.51.100.13:7000", |mut stream| {
        std::io::Write::write_all(&mut stream, b"from afar\n").unwrap();
    });
    let script = "ams run -- sh -c 'cat; stat -Lc %F /dev/stdin' < /dev/tcp/198.51.100.13/7000";
    lab.cmd("bash")
        .args(["-c", script])
        .run()
        .ok()
        .prints("from afar\nfifo\n");
    assert_eq!(server.arrivals(), 1);
}

#[test]
fn a_closed_pipe_ends_the_command_and_unread_input_stays_for_the_caller() {
    let lab = Lab::new();
    let script = r#"(ams run -q -- yes; echo "status $?" >&2) | head -1
        printf 'a\nb\n' | (ams run -q -- sh -c 'read x; echo "inside $x"'; cat)
        ams run -q -- sh -c 'echo 1; echo 2 >&2; echo 3 > /dev/stdout; echo 4 > /dev/stderr' 2>&1"#;
    let run = lab.sh(script).run().ok().says("status 141");
    assert_eq!(run.stdout, "y\ninside a\nb\n1\n2\n3\n4\n");
}

#[test]
fn under_nohup_a_hangup_ends_nothing() {
    let lab = Lab::new();
    let mut run = lab
        .sh("exec nohup ams run -- sh -c 'echo ready; read x; echo done'")
        .spawn();
    run.wait_for_stdout("ready");
    run.signal(libc::SIGHUP);
    run.send("\n");
    run.wait().ok().prints("done");
}

#[test]
fn output_that_cannot_be_written_is_a_failure_and_stays_in_the_record() {
    let lab = Lab::new();
    lab.sh("ams run -- echo precious > /dev/full")
        .run()
        .exits(125)
        .says("could not be written");
    lab.ams("log").run().ok().prints("precious");
}

#[test]
fn a_server_that_setup_starts_keeps_its_output() {
    let lab = Lab::new();
    lab.repo();
    let server =
        "(until [ -e $TMPDIR/go ]; do sleep 0.05; done; echo serving; touch $TMPDIR/alive) &";
    lab.policy(&format!("workspace: {{setup: {server:?}}}"));
    let script = "touch $TMPDIR/go; until [ -e $TMPDIR/alive ]; do sleep 0.05; done";
    lab.attempt("", script).run().ok().says("serving");
}

#[test]
fn ams_works_where_its_session_and_group_began_outside_its_pid_namespace() {
    let lab = Lab::new();
    let inside = "ams doctor > /dev/null && ams run -- echo ran";
    let run = lab
        .cmd("unshare")
        .args(["--pid", "--fork", "--mount-proc", "sh", "-c", inside]);
    run.run().ok().prints("ran");
}

#[test]
fn kernel_only_the_attempts_own_processes_can_be_rescheduled() {
    in_every_setting(|lab, _| {
        // Root's keeps its capabilities, which alone would protect it.
        let mut neighbour = lab.sh("setpriv --bounding-set=-all true 2> /dev/null && set -- setpriv --bounding-set=-all; exec \"$@\" cat").spawn();
        neighbour.send("up\n");
        neighbour.wait_for_stdout("up");
        let changes = |pid: &str, outcome: &str| {
            let all = [
                "renice -n 5 -p",
                "ionice -c 3 -p",
                "chrt -b -p 0",
                "taskset -p 1",
            ];
            all.map(|change| format!("{outcome} \"{change} {pid}\"\n"))
                .concat()
        };
        let pid = neighbour.pid().to_string();
        let script = format!(
            "{CHECKS} sleep 60 > /dev/null 2>&1 &\n{}{}
            cannot 'renice -n 1 -u $(id -u)'; can 'nice ionice -c 3 chrt -b 0 taskset 1 true'",
            changes("$!", "can"),
            changes(&pid, "cannot"),
        );
        lab.attempt("", &script).run().ok();
        let nice = format!("ps -o ni=,cls= -p {pid}");
        let untouched = lab.sh("ps -o ni=,cls= -p $$").run().ok().text();
        assert_eq!(lab.sh(&nice).run().ok().text(), untouched);
    });
}

#[test]
fn threads_and_nested_namespaces_reschedule_themselves() {
    let lab = Lab::as_user();
    let thread = "import os, threading
def work():
    own = threading.get_native_id()
    os.sched_setaffinity(own, {0}); os.setpriority(os.PRIO_PROCESS, own, 19)
    print('thread', os.getpriority(os.PRIO_PROCESS, own))
threading.Thread(target=work).start()";
    for prefix in ["", "unshare -Urpf"] {
        let run = lab.ams(&format!("run -- {prefix} python3 -c")).arg(thread);
        run.run().ok().prints("thread 19");
    }
}
