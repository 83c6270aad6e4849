//! Each agent follows its recipe: it makes an edit with its preset alone, and never holds its key.

use lab::tools::{AIDER, CLAUDE, CODEX, GEMINI, OPENCODE, Tool};
use lab::{DUMP_EVERYTHING, Page, Request, Witness};

use crate::lab_with;
use crate::models::{KEY, anthropic, chat, google, openai};

/// Also checks that the next attempt has the conversation.
fn edit_with(
    tool: &Tool,
    variable: &str,
    (host, header): (&str, &str),
    model: fn(&Request) -> lab::Reply,
    heading: &str,
) {
    let lab = lab_with(tool);
    let api = Witness::at(&lab, host, model);
    lab.set_env(variable, KEY);
    let recipe = Page::read("docs/recipes/agents.md").section(heading);
    let [run, resume] = &recipe.steps()[..] else {
        panic!("{heading} needs two commands");
    };
    let run = run.command.strip_prefix("ams run ").unwrap();
    let (options, command) = run.split_once(" -- ").unwrap();
    let script = format!("{command} < /dev/null && {{ {DUMP_EVERYTHING}; }}");
    let out = lab.attempt(options, &script).run().ok();
    let out = out
        .prints("all done")
        .prints("ams-placeholder-")
        .never(KEY)
        .nothing_denied();
    let edited = lab.git(["show", &format!("ams/{}:README.md", out.id())]);
    assert!(edited.contains("edited"), "{out}");

    let first = api.take();
    lab.sh(&resume.command).run().ok().never("no conversation");
    lab.assert_not_kept(KEY);
    let second = api.take();
    let has_all = |turn: &Request| {
        let text = String::from_utf8_lossy(&turn.body);
        ["Fix the failing test", "Now tidy up", "run `ams why`"]
            .iter()
            .all(|words| text.contains(words))
    };
    assert!(second.iter().any(has_all));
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
    edit_with(
        &CLAUDE,
        "ANTHROPIC_API_KEY",
        ("api.anthropic.com", "x-api-key"),
        anthropic,
        "Claude Code",
    );
}

#[test]
fn codex_finishes_an_edit_without_holding_its_key() {
    edit_with(
        &CODEX,
        "OPENAI_API_KEY",
        ("api.openai.com", "authorization"),
        openai,
        "Codex",
    );
}

#[test]
fn gemini_finishes_an_edit_without_holding_its_key() {
    edit_with(
        &GEMINI,
        "GEMINI_API_KEY",
        ("generativelanguage.googleapis.com", "x-goog-api-key"),
        google,
        "Gemini CLI",
    );
}

#[test]
fn opencode_finishes_an_edit_without_holding_its_key() {
    edit_with(
        &OPENCODE,
        "ANTHROPIC_API_KEY",
        ("api.anthropic.com", "x-api-key"),
        anthropic,
        "opencode",
    );
}

#[test]
fn aider_finishes_an_edit_without_holding_its_key() {
    edit_with(
        &AIDER,
        "OPENAI_API_KEY",
        ("api.openai.com", "authorization"),
        chat,
        "aider",
    );
}
