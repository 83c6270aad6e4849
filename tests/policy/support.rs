//! What these tests share.

use lab::{Lab, Running, wait_for};
use serde_json::Value;

/// What `ams check` says. Bad input fails the test.
pub fn allows(lab: &Lab, arguments: &str) -> bool {
    let output = lab.ams("check").words(arguments).run();
    assert!(
        matches!(output.code, 0 | 1),
        "check {arguments}: {}",
        output.stderr
    );
    output.code == 0
}

/// The rules in force, each as `EFFECT RULE`, sorted.
pub fn rules(lab: &Lab, options: &str) -> Vec<String> {
    let shown = lab
        .ams("policy show --json")
        .words(options)
        .run()
        .ok()
        .json();
    let line = |rule: &Value| format!("{} {}", text(&rule["effect"]), text(&rule["rule"]));
    let mut rules: Vec<_> = shown["rules"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect();
    rules.sort();
    rules
}

pub fn requests(lab: &Lab) -> Vec<Value> {
    lab.ams("requests --json")
        .run()
        .ok()
        .json()
        .as_array()
        .unwrap()
        .clone()
}

/// Waits until this rule is pending, and returns the request's id.
pub fn pending(lab: &Lab, rule: &str) -> String {
    wait_for("a pending request", || {
        let waiting = |request: &Value| request["rule"] == rule && request["status"] == "pending";
        let request = requests(lab).into_iter().find(waiting);
        request
            .map(|request| text(&request["id"]).to_owned())
            .ok_or("none yet")
    })
}

pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not text"))
}

/// A running attempt that runs the lines it is sent.
pub struct Shell {
    attempt: Running,
    sent: usize,
}

impl Shell {
    pub fn start(lab: &Lab, options: &str) -> Self {
        let mut shell = Self {
            attempt: lab.attempt(options, "exec sh").spawn(),
            sent: 0,
        };
        assert!(shell.succeeds("true"));
        shell
    }

    pub fn succeeds(&mut self, line: &str) -> bool {
        self.sent += 1;
        let mark = format!("<{}>", self.sent);
        self.attempt
            .send(&format!("({line}) </dev/null; echo \"=$?{mark}\"\n"));
        self.attempt
            .wait_for_stdout(&mark)
            .contains(&format!("=0{mark}"))
    }

    pub fn fetches(&mut self, host: &str) -> bool {
        self.succeeds(&format!("curl -fsS https://{host}/"))
    }
}
