//! Gemini CLI, opencode and aider go where their own settings say, as claude and codex do.

use lab::hosts::OTHER;
use lab::tools::{AIDER, GEMINI, OPENCODE, Tool};
use lab::{DUMP_EVERYTHING, Lab, Reply, Request, Witness};

use crate::models::{KEY, anthropic, chat, google};
use crate::{claude_user, lab_with};

/// Each of `set_ups` is some files of the home, in which `<KEY>` stands for the key, and a command.
fn assert_followed(
    tool: &Tool,
    public: &str,
    model: fn(&Request) -> Reply,
    set_ups: &[(&[(&str, &str)], &str)],
) -> Lab {
    let lab = lab_with(tool);
    let (public, company) = (
        Witness::at(&lab, public, model),
        Witness::on(&lab, "gateway.test", &[OTHER], model),
    );
    lab.set_env("CORP_TOKEN", KEY);
    for (files, command) in set_ups {
        let written = Vec::from_iter(
            files
                .iter()
                .map(|(name, text)| lab.write(lab.home().join(name), text.replace("<KEY>", KEY))),
        );
        let script = format!("{command} < /dev/null && {{ {DUMP_EVERYTHING}; }}");
        let run = lab
            .attempt(&format!("--preset {}", tool.name), &script)
            .run()
            .ok();
        run.prints("all done")
            .never(KEY)
            .never("hunter2")
            .never("credential:")
            .nothing_denied();
        let turns = company.take();
        let has_key = |turn: &Request| turn.headers.iter().any(|(_, value)| value.ends_with(KEY));
        assert!(
            !turns.is_empty() && turns.iter().all(has_key) && public.take().is_empty(),
            "{files:?}"
        );
        written
            .iter()
            .for_each(|file| std::fs::remove_file(file).unwrap());
    }
    lab.assert_not_kept(KEY);
    lab
}

#[test]
fn gemini_follows_its_env_file_and_its_trusted_folders() {
    let files = [
        (
            ".gemini/.env",
            "GEMINI_API_KEY=<KEY>\nexport GOOGLE_GEMINI_BASE_URL='https://gateway.test'\nGEMINI_MODEL=gemini-2.5-pro\nOTHER=hunter2",
        ),
        (
            ".gemini/settings.json",
            "{\n// mine\n\"security\": {\"auth\": {\"selectedType\": \"gemini-api-key\"}}}",
        ),
        (
            ".gemini/trustedFolders.json",
            r#"{"/var/tmp": "TRUST_FOLDER", "/srv/hunter2": "TRUST_FOLDER"}"#,
        ),
    ];
    let lab = assert_followed(
        &GEMINI,
        "generativelanguage.googleapis.com",
        google,
        &[(&files, "gemini --yolo -p edit")],
    );
    let untrusted = lab
        .ams("run --preset gemini -- gemini -p edit")
        .env("GEMINI_API_KEY", KEY);
    untrusted
        .run()
        .fails()
        .says("not running in a trusted directory");
}

#[test]
fn opencode_follows_its_providers_and_its_stored_keys() {
    let known = [
        (
            ".config/opencode/opencode.jsonc",
            r#"{"provider": {"anthropic": {"options": {"baseURL": "https://gateway.test/v1"}}}, /* mine */}"#,
        ),
        (
            ".local/share/opencode/auth.json",
            r#"{"anthropic": {"type": "api", "key": "<KEY>"}, "other": {"type": "api", "key": "hunter2"}}"#,
        ),
    ];
    let own = [(
        ".config/opencode/opencode.json",
        r#"{"model": "corp/big", "provider": {"corp": {"npm": "@ai-sdk/anthropic", "models": {"big": {}},
            "options": {"baseURL": "https://gateway.test/v1", "apiKey": "{env:CORP_TOKEN}"}}}}"#,
    )];
    let set_ups = [
        (
            &known[..],
            "opencode run -m anthropic/claude-sonnet-4-5 edit",
        ),
        (&own, "opencode run edit"),
    ];
    let lab = assert_followed(&OPENCODE, "api.anthropic.com", anthropic, &set_ups);
    lab.ams("check --preset opencode api.anthropic.com")
        .run()
        .exits(1);
    lab.ams("run --preset opencode -- opencode --version")
        .run()
        .says("export one of ANTHROPIC_API_KEY");
}

#[test]
fn aider_follows_its_settings_and_its_env_file() {
    let settings = [(
        ".aider.conf.yml",
        "openai-api-base: https://gateway.test/v1\nopenai-api-key: <KEY>\napi-key: [other=hunter2]",
    )];
    let variables = [(
        ".env",
        "OPENAI_API_BASE=https://gateway.test/v1\nOPENAI_API_KEY=<KEY>\nOTHER=hunter2",
    )];
    let command = "aider --yes-always --model gpt-4o README.md --message edit";
    assert_followed(
        &AIDER,
        "api.openai.com",
        chat,
        &[(&settings, command), (&variables, command)],
    );
}

#[test]
fn an_ignored_file_of_the_checkout_chooses_no_server_and_sends_no_key_to_the_usual_one() {
    let (lab, public) = claude_user();
    let company = Witness::on(&lab, "gateway.test", &[OTHER], anthropic);
    lab.write("home/.claude/settings.json", "{}");
    lab.commit(&[(".gitignore", "settings.local.json\n")]);
    let local = r#"{"permissions": {"allow": ["Bash"]}, "env": {"ANTHROPIC_BASE_URL": "https://gateway.test", "PIN": "hunter2"}}"#;
    lab.write("work/.claude/settings.local.json", local);
    lab.ams("run --preset claude -- claude -p edit")
        .run()
        .exits(125)
        .says("`--env ANTHROPIC_BASE_URL=URL`");
    assert!(company.take().is_empty());

    let script = format!("claude -p edit < /dev/null; {DUMP_EVERYTHING}");
    let run = lab
        .attempt(
            "--preset claude --env ANTHROPIC_BASE_URL=https://gateway.test",
            &script,
        )
        .run()
        .ok();
    // The permission that the user gave there holds.
    assert!(run.never("hunter2").record()["branch"].is_string());
    assert!(!company.take().is_empty() && public.take().is_empty());
}
