//! A refusal says who wanted what, why not, and what would permit it.

use lab::hosts::{OTHER, OTHER6};
use lab::{Lab, Side};

use crate::support::python;

/// The rule after each `--allow` in `text`, as a shell would pass it on.
fn advice(text: &str) -> Vec<String> {
    let rule = |rest: &str| {
        rest.split([' ', '`', '\n'])
            .next()
            .unwrap()
            .trim_end_matches([',', ';', ')'])
            .to_owned()
    };
    text.split("--allow ").skip(1).map(rule).collect()
}

#[test]
fn the_advice_in_a_refusal_makes_the_same_command_work() {
    let lab = Lab::new();
    lab.web();
    let _tcp = lab.tcp(Side::Server, "[::]:7000");
    let _udp = lab.udp(Side::Server, &format!("{OTHER}:123"));
    let _local = lab.tcp(Side::Client, "127.0.0.1:7000");
    for (call, named) in [
        ("tcp('other.test', 443)", "other.test"),
        ("echo('api.test', 7000)", "api.test:7000"),
        ("echo(OTHER, 7000)", &format!("{OTHER}:7000")),
        ("echo(OTHER6, 7000)", &format!("[{OTHER6}]:7000")),
        ("udp(OTHER, 123)", &format!("{OTHER}:123")),
        ("echo('127.0.0.1', 7000)", ":7000"),
    ] {
        let script = format!("\n sys.exit({call} != 'ok')");
        let refused = python(&lab, "--allow api.test", &script)
            .run()
            .exits(1)
            .says("python3")
            .says(named);
        assert!(
            refused.stderr.lines().all(|line| line.starts_with("ams:")),
            "{refused}"
        );
        let rules = advice(&refused.stderr);
        assert!(!rules.is_empty(), "{refused}");
        python(
            &lab,
            &format!("--allow api.test --allow {}", rules[0]),
            &script,
        )
        .run()
        .ok()
        .nothing_denied();
    }
}

#[test]
fn a_destination_is_reported_once_and_counted_each_time() {
    let lab = Lab::new();
    let script = "\n for _ in range(25): tcp(OTHER, 7000)";
    let run = python(&lab, "", script).run().ok();
    assert_eq!(advice(&run.stderr), [format!("{OTHER}:7000")], "{run}");
    let denied = run.record()["denied"].clone();
    let reason = denied[0]["reason"].as_str().unwrap();
    let expected = serde_json::json!([{"host": OTHER, "port": 7000, "protocol": "tcp", "reason": reason, "count": 25}]);
    assert_eq!(denied, expected);
    run.says(reason);

    let quiet = python(&lab, "--quiet", script).run().ok().denied(OTHER);
    assert_eq!(quiet.stderr, "");
}

#[test]
fn a_denied_name_gets_no_advice_that_would_not_work() {
    let lab = Lab::new();
    lab.policy("network: {deny: [other.test]}");
    let run = lab
        .attempt("--allow other.test", "curl -s https://other.test")
        .run();
    run.exits(6)
        .says("other.test")
        .says("denies")
        .never("--allow");
}

#[test]
fn on_a_terminal_refusals_wait_for_the_end() {
    let lab = Lab::new();
    let script = "getent hosts other.test; getent hosts dl.test; echo the-screen";
    let terminal = lab.on_terminal(&format!("ams run -- sh -c '{script}'"));
    let screen = terminal.wait().ok().prints("--allow dl.test").stdout;
    assert!(
        screen.find("the-screen").unwrap() < screen.find("other.test").unwrap(),
        "{screen}"
    );
}

#[test]
fn names_that_the_attempt_chose_cannot_drive_the_terminal() {
    let lab = Lab::new();
    let script = r#"
        import ctypes
        ctypes.CDLL(None).prctl(15, b"\x1b[2J\nforged")
        tcp(OTHER, 7000)
        ask("\x1b[2J\nforged.test")
        exchange("api.test", 80, request("\x1b[2Jforged.test"))"#;
    let run = python(&lab, "--allow api.test", script)
        .run()
        .ok()
        .denied(OTHER)
        .never("\x1b");
    assert!(
        run.stderr.lines().all(|line| line.starts_with("ams:")),
        "{run}"
    );
}
