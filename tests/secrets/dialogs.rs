//! What the user has answered outside is not asked again, and nothing else is answered for them.

use lab::tools::{CLAUDE, CODEX};
use lab::{Lab, wait_until};
use serde_json::{Value, json};

use crate::Witness;
use crate::agents::{KEY, anthropic, openai};

/// Runs a command on a terminal of 120 by 40.
const ON_TERMINAL: &str = "import pty, sys; pty.spawn(['sh', '-c', 'stty rows 40 cols 120; exec \"$@\"', 'sh', *sys.argv[1:]])";

/// Starts the agent, and returns its letters and signs once they hold one of `ends`.
fn first_screen(lab: &Lab, agent: &str, ends: &[&str]) -> String {
    let python = lab
        .cmd("python3")
        .args(["-ISc", ON_TERMINAL])
        .env("TERM", "xterm-256color");
    let running = python
        .words(&format!("ams run --preset {agent} -- {agent}"))
        .spawn();
    // Words are placed by escape sequences, not by spaces.
    let screen = || {
        let output = running.stdout();
        let pieces = output
            .split('\x1b')
            .map(|piece| match piece.strip_prefix('[') {
                Some(rest) => rest
                    .split_once(|letter: char| letter.is_ascii_alphabetic())
                    .map_or("", |(_, text)| text),
                None => piece,
            });
        String::from_iter(pieces)
            .replace(char::is_whitespace, "")
            .to_lowercase()
    };
    wait_until("a dialog or the prompt", || {
        ends.iter().any(|end| screen().contains(end))
    });
    let ended = lab.ams("stop --json").run().ok().json();
    // No setting keeps codex from fetching its announcements.
    let is_expected =
        |denied: &Value| agent == "codex" && denied["host"] == "raw.githubusercontent.com";
    assert!(
        ended["denied"].as_array().unwrap().iter().all(is_expected),
        "{ended}"
    );
    screen()
}

#[test]
fn claude_asks_for_trust_and_about_its_key_only_where_the_user_has_not_answered() {
    let lab = Lab::as_user();
    let root = lab.repo();
    lab.tool(&CLAUDE);
    let _api = Witness::at(&lab, "api.anthropic.com", anthropic);
    lab.set_env("ANTHROPIC_API_KEY", KEY);
    let ends = [
        "trustthisfolder",
        "usethisapikey",
        "forshortcuts",
        "shift+tab",
    ];
    let (trusted, approved) = (
        json!({"hasTrustDialogAccepted": true}),
        json!({"approved": [&KEY[KEY.len() - 20..]]}),
    );
    for (state, expected) in [
        (
            json!({"projects": {"/elsewhere": trusted}, "customApiKeyResponses": approved}),
            &ends[..1],
        ),
        (
            json!({"projects": {root.to_str().unwrap(): trusted}}),
            &ends[1..2],
        ),
        (
            json!({"projects": {root.to_str().unwrap(): trusted}, "customApiKeyResponses": approved}),
            &ends[2..],
        ),
    ] {
        lab.write("home/.claude.json", state.to_string());
        let screen = first_screen(&lab, "claude", &ends);
        assert!(
            expected.iter().any(|end| screen.contains(end)),
            "{state}: {screen}"
        );
    }
}

#[test]
fn codex_asks_for_trust_only_where_the_user_has_not_given_it_and_never_for_a_sign_in() {
    let lab = Lab::as_user();
    let root = lab.repo();
    lab.tool(&CODEX);
    let _api = Witness::at(&lab, "api.openai.com", openai);
    lab.set_env("OPENAI_API_KEY", KEY);
    // It shows a prompt while it loads, and the model once it has.
    let ends = ["trust", "signin", "labmodel"];
    for (project, is_asked) in [("/elsewhere", true), (root.to_str().unwrap(), false)] {
        let config = format!("model = 'labmodel'\n[projects.{project:?}]\ntrust_level = 'trusted'");
        lab.write("home/.codex/config.toml", config);
        let screen = first_screen(&lab, "codex", &ends);
        assert_eq!(
            [screen.contains("trust"), screen.contains("signin")],
            [is_asked, false],
            "{screen}"
        );
    }
}

#[test]
fn a_trusted_repositorys_permissions_hold_for_claude() {
    let lab = Lab::as_user();
    let root = lab.repo();
    lab.tool(&CLAUDE);
    let _api = Witness::at(&lab, "api.anthropic.com", anthropic);
    lab.set_env("ANTHROPIC_API_KEY", KEY);
    lab.commit(&[(
        ".claude/settings.json",
        r#"{"permissions": {"allow": ["Bash"]}}"#,
    )]);
    for is_trusted in [false, true] {
        let state =
            json!({"projects": {root.to_str().unwrap(): {"hasTrustDialogAccepted": is_trusted}}});
        lab.write("home/.claude.json", state.to_string());
        let run = lab
            .attempt("--preset claude", "claude --print edit < /dev/null")
            .run()
            .ok();
        assert_eq!(run.record()["branch"].is_string(), is_trusted, "{run}");
    }
}
