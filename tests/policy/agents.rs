//! What the two agent presets bring into an attempt, and that nothing comes back out.

use lab::Lab;

const FILES: [(&str, &str); 5] = [
    (
        ".claude.json",
        r#"{"theme": "light", "primaryApiKey": "hunter2", "projects": {"/secret": {}}}"#,
    ),
    (
        ".claude/settings.json",
        r#"{"model": "my-model", "awsAuthRefresh": "hunter2"}"#,
    ),
    (
        ".claude/.credentials.json",
        r#"{"claudeAiOauth": {"accessToken": "login-a", "refreshToken": "hunter2"}}"#,
    ),
    (
        ".codex/config.toml",
        "model = 'my-model'\nsandbox_mode = 'read-only'\n[mcp_servers.x]\nenv = {KEY = 'hunter2'}\n",
    ),
    (
        ".codex/auth.json",
        r#"{"OPENAI_API_KEY": "hunter2", "tokens": {"access_token": "login-b", "refresh_token": "hunter2"}}"#,
    ),
];
const PRESETS: &str = "--preset claude --preset codex";
const READ_ALL: &str = "cat ~/.claude.json; find ~/.claude ~/.codex -type f -exec cat {} +; env";

fn logged_in() -> Lab {
    let lab = Lab::new();
    for (path, text) in FILES {
        lab.write(format!("home/{path}"), text);
    }
    lab
}

#[test]
fn settings_and_a_login_come_in_without_what_could_outlive_the_attempt() {
    let lab = logged_in();
    let attempt = lab.attempt(PRESETS, READ_ALL).run().ok();
    assert_eq!(attempt.messages().len(), 2, "{attempt}");
    attempt
        .says("lacks mcp_servers/x/env/KEY")
        .prints("my-model")
        .prints("login-a")
        .prints("login-b")
        .prints("danger-full-access")
        .never("hunter2")
        .never("/secret");
}

#[test]
fn with_a_key_neither_the_key_nor_the_login_comes_in() {
    let lab = logged_in();
    let attempt = lab
        .attempt(PRESETS, READ_ALL)
        .env("ANTHROPIC_API_KEY", "hunter2")
        .env("OPENAI_API_KEY", "hunter2");
    attempt
        .run()
        .ok()
        .prints("ANTHROPIC_API_KEY=")
        .prints("CODEX_API_KEY=")
        .never("hunter2")
        .never("login-");
}

#[test]
fn an_attempt_cannot_plant_a_hook_for_the_caller_or_the_next_attempt() {
    let lab = logged_in();
    let paths = FILES.map(|(path, _)| path).join(" ");
    let plant = format!(
        "for file in {paths}; do echo hook >> ~/$file || exit 9; (echo hook >> {}/$file); done; true",
        lab.home().display()
    );
    lab.attempt(PRESETS, &plant).run().ok();

    for (path, text) in FILES {
        assert_eq!(lab.read(format!("home/{path}")), text);
    }
    lab.attempt(PRESETS, READ_ALL).run().ok().never("hook");
}

#[test]
fn a_login_in_an_exported_servers_url_comes_in_only_when_asked_for() {
    let lab = Lab::new();
    lab.set_env("ANTHROPIC_BASE_URL", "https://me:hunter2@api.test/v1");
    let show = |options: &str| lab.attempt(options, "echo $ANTHROPIC_BASE_URL").run().ok();
    show("--preset claude")
        .prints("https://api.test/v1\n")
        .says("without the login")
        .never("hunter2");
    show("--preset claude --env ANTHROPIC_BASE_URL").prints("https://me:hunter2@api.test/v1\n");
}
