//! The real coding agents, against stand-ins for their models. The caller is an ordinary user.

mod conversations;
mod detaching;
mod dialogs;
mod keys;
mod logins;
mod manual;
mod models;
mod providers;
mod servers;
mod set_up;

use lab::tools::{CLAUDE, CODEX, Tool};
use lab::{DUMP_EVERYTHING, Lab, Witness};
use serde_json::json;

use crate::models::{KEY, anthropic, openai};

fn lab_with(tool: &Tool) -> Lab {
    let lab = Lab::as_user();
    lab.repo();
    lab.tool(tool);
    lab
}

/// A user of claude with a key, who has answered its questions about this repository.
fn claude_user() -> (Lab, Witness) {
    let lab = lab_with(&CLAUDE);
    let state = json!({
        "projects": {lab.work().to_str().unwrap(): {"hasTrustDialogAccepted": true}},
        "customApiKeyResponses": {"approved": [&KEY[KEY.len() - 20..]]},
    });
    lab.write("home/.claude.json", state.to_string());
    lab.write(
        "home/.claude/settings.json",
        r#"{"permissions": {"allow": ["Bash"], "defaultMode": "default"}}"#,
    );
    lab.set_env("ANTHROPIC_API_KEY", KEY);
    let api = Witness::at(&lab, "api.anthropic.com", anthropic);
    (lab, api)
}

/// Likewise for codex, with more of its `settings`.
fn codex_user(settings: &str) -> (Lab, Witness) {
    let lab = lab_with(&CODEX);
    let trust = format!("[projects.{:?}]\ntrust_level = 'trusted'", lab.work());
    lab.write(
        "home/.codex/config.toml",
        format!("model = 'labmodel'\n{settings}\n{trust}"),
    );
    lab.set_env("OPENAI_API_KEY", KEY);
    let api = Witness::at(&lab, "api.openai.com", openai);
    (lab, api)
}

/// All that the model has been sent since the last call.
fn sent(api: &Witness) -> String {
    let turns = api.take().into_iter();
    turns
        .map(|turn| String::from_utf8_lossy(&turn.body).into_owned())
        .collect()
}
