//! What the user has answered outside is not asked again, and nothing else is answered for them.

use lab::Lab;
use lab::tools::{CLAUDE, CODEX};
use serde_json::json;

use crate::models::{KEY, anthropic, openai};
use crate::{Witness, lab_with};

/// Starts the agent, and returns its screen once that holds one of `ends`.
fn first_screen(lab: &Lab, agent: &str, ends: &[&str]) -> String {
    let terminal = lab.on_terminal(&format!("ams run --preset {agent} -- {agent}"));
    let screen = terminal.wait_for(ends);
    lab.ams("stop").run().ok();
    screen
}

#[test]
fn claude_asks_for_trust_and_about_its_key_only_where_the_user_has_not_answered() {
    let lab = lab_with(&CLAUDE);
    let root = lab.work();
    let _api = Witness::at(&lab, "api.anthropic.com", anthropic);
    lab.set_env("ANTHROPIC_API_KEY", KEY);
    let ends = [
        "trust this folder",
        "use this API key",
        "for shortcuts",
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
    let lab = lab_with(&CODEX);
    let root = lab.work();
    let _api = Witness::at(&lab, "api.openai.com", openai);
    lab.set_env("OPENAI_API_KEY", KEY);
    // It shows a prompt while it loads, and the model once it has.
    let ends = ["Trust", "Sign in", "labmodel"];
    for (project, is_asked) in [("/elsewhere", true), (root.to_str().unwrap(), false)] {
        let config = format!("model = 'labmodel'\n[projects.{project:?}]\ntrust_level = 'trusted'");
        lab.write("home/.codex/config.toml", config);
        let screen = first_screen(&lab, "codex", &ends);
        assert_eq!(
            [screen.contains("Trust"), screen.contains("Sign in")],
            [is_asked, false],
            "{screen}"
        );
    }
}

#[test]
fn a_trusted_repositorys_permissions_hold_for_claude() {
    let lab = lab_with(&CLAUDE);
    let root = lab.work();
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
