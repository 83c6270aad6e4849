//! Each agent makes an edit with its preset alone, and never holds its key.

use lab::tools::{AIDER, CLAUDE, CODEX, GEMINI, OPENCODE, Tool};
use lab::{DUMP_EVERYTHING, Request, Witness};

use crate::lab_with;
use crate::models::{KEY, anthropic, chat, google, openai};

/// Also checks that the next attempt has the conversation, which `resume` asks for.
fn edit_with(
    tool: &Tool,
    variable: &str,
    (host, header): (&str, &str),
    model: fn(&Request) -> lab::Reply,
    [command, resume]: [&str; 2],
) {
    let lab = lab_with(tool);
    let api = Witness::at(&lab, host, model);
    lab.set_env(variable, KEY);
    let script = format!("{command} 'the first request' < /dev/null && {{ {DUMP_EVERYTHING}; }}");
    let out = lab
        .attempt(&format!("--preset {}", tool.name), &script)
        .run()
        .ok();
    let out = out
        .prints("all done")
        .prints("ams-placeholder-")
        .never(KEY)
        .nothing_denied();
    let edited = lab.git(["show", &format!("ams/{}:README.md", out.id())]);
    assert!(edited.contains("edited"), "{out}");

    let first = api.take();
    lab.ams(&format!("continue -- {resume} 'the second request'"))
        .run()
        .ok()
        .never("no conversation");
    lab.assert_not_kept(KEY);
    let second = api.take();
    let has_both = |turn: &Request| {
        let text = String::from_utf8_lossy(&turn.body);
        ["the first request", "the second request", "run `ams why`"]
            .iter()
            .all(|words| text.contains(words))
    };
    assert!(second.iter().any(has_both));
    for turn in first
        .iter()
        .chain(&second)
        .filter(|turn| turn.method == "POST")
    {
        assert!(turn.header(header).unwrap().ends_with(KEY), "{}", turn.path);
    }
}

#[test]
fn claude_finishes_an_edit_without_holding_its_key() {
    let commands = [
        "claude --print --allowedTools Bash --",
        "claude --print --continue",
    ];
    edit_with(
        &CLAUDE,
        "ANTHROPIC_API_KEY",
        ("api.anthropic.com", "x-api-key"),
        anthropic,
        commands,
    );
}

#[test]
fn codex_finishes_an_edit_without_holding_its_key() {
    let commands = ["codex exec", "codex exec resume --last"];
    edit_with(
        &CODEX,
        "OPENAI_API_KEY",
        ("api.openai.com", "authorization"),
        openai,
        commands,
    );
}

#[test]
fn gemini_finishes_an_edit_without_holding_its_key() {
    let commands = [
        "gemini --skip-trust --yolo -m gemini-2.5-pro -p",
        "gemini --skip-trust -m gemini-2.5-pro --resume latest -p",
    ];
    edit_with(
        &GEMINI,
        "GEMINI_API_KEY",
        ("generativelanguage.googleapis.com", "x-goog-api-key"),
        google,
        commands,
    );
}

#[test]
fn opencode_finishes_an_edit_without_holding_its_key() {
    let commands = [
        "opencode run -m anthropic/claude-sonnet-4-5",
        "opencode run --continue",
    ];
    edit_with(
        &OPENCODE,
        "ANTHROPIC_API_KEY",
        ("api.anthropic.com", "x-api-key"),
        anthropic,
        commands,
    );
}

#[test]
fn aider_finishes_an_edit_without_holding_its_key() {
    let commands = [
        "aider --yes-always --edit-format whole README.md --message",
        "aider --yes-always --restore-chat-history --message",
    ];
    edit_with(
        &AIDER,
        "OPENAI_API_KEY",
        ("api.openai.com", "authorization"),
        chat,
        commands,
    );
}
