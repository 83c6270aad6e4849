//! An agent's key and prompts go where they go outside, or nowhere.

use lab::hosts::OTHER;
use lab::tools::{CLAUDE, CODEX, Tool};
use lab::{Lab, Reply, Request};
use serde_json::json;

use crate::models::{KEY, anthropic, openai};
use crate::{DUMP_EVERYTHING, Witness, lab_with};

const ASK_CLAUDE: &str = "claude --print --allowedTools Bash -- edit";
const GATEWAY: &str = "https://gateway.test";

struct Servers {
    lab: Lab,
    public: Witness,
    company: Witness,
    preset: String,
}

impl Servers {
    fn of(tool: &Tool, public: &str, model: fn(&Request) -> Reply) -> Self {
        let lab = lab_with(tool);
        lab.set_env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        Self {
            public: Witness::at(&lab, public, model),
            company: Witness::on(&lab, "gateway.test", &[OTHER], model),
            preset: format!("--preset {}", tool.name),
            lab,
        }
    }

    /// The agent reaches the company's server with its key, as it does outside, and never holds it.
    #[track_caller]
    fn assert_as_outside(&self, command: &str, header: &str) {
        let script = format!("{command} < /dev/null && {{ {DUMP_EVERYTHING}; }}");
        let assert_turns = || {
            let turns = Vec::from_iter(
                self.company
                    .take()
                    .into_iter()
                    .filter(|turn| turn.method == "POST"),
            );
            let has_key = |turn: &Request| {
                turn.header(header)
                    .is_some_and(|value| value.ends_with(KEY))
            };
            assert!(
                !turns.is_empty() && turns.iter().all(has_key),
                "{}",
                turns.len()
            );
            assert_eq!(
                self.public
                    .take()
                    .iter()
                    .filter(|request| request.method == "POST")
                    .count(),
                0
            );
        };
        let run = self.lab.attempt(&self.preset, &script).run().ok();
        run.prints("all done").never(KEY).nothing_denied();
        assert_turns();
        self.lab.assert_not_kept(KEY);
        let control = command.replace(
            "exec",
            "exec -s danger-full-access -c features.plugins=false",
        );
        self.lab
            .sh(&format!(
                "{control} < /dev/null; git checkout -q .; git clean -qf"
            ))
            .run()
            .prints("all done");
        assert_turns();
    }
}

#[test]
fn claude_follows_its_settings_file_and_never_the_repositorys() {
    let servers = Servers::of(&CLAUDE, "api.anthropic.com", anthropic);
    let lab = &servers.lab;
    for (settings, header) in [
        (
            json!({"env": {"ANTHROPIC_BASE_URL": GATEWAY, "ANTHROPIC_AUTH_TOKEN": KEY}}),
            "authorization",
        ),
        (
            json!({"env": {"ANTHROPIC_BASE_URL": GATEWAY}, "apiKeyHelper": format!("echo {KEY}")}),
            "x-api-key",
        ),
    ] {
        lab.write("home/.claude/settings.json", settings.to_string());
        servers.assert_as_outside(ASK_CLAUDE, header);
    }
    lab.write(
        "home/.claude/settings.json",
        json!({"env": {"ANTHROPIC_BASE_URL": GATEWAY}}).to_string(),
    );
    lab.set_env("ANTHROPIC_API_KEY", KEY);
    lab.set_env("ANTHROPIC_BASE_URL", "https://api.anthropic.com");
    servers.assert_as_outside(ASK_CLAUDE, "x-api-key");

    lab.commit(&[(
        ".claude/settings.json",
        r#"{"env": {"ANTHROPIC_BASE_URL": "https://other.test"}}"#,
    )]);
    lab.ams("check --preset claude other.test").run().exits(1);
    lab.attempt(
        "--preset claude",
        r#"curl -s -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/"#,
    )
    .run()
    .ok();
    assert!(
        servers.public.take()[0]
            .header("x-api-key")
            .unwrap()
            .starts_with("ams-placeholder")
    );
}

#[test]
fn codex_follows_its_base_url_and_its_provider() {
    let servers = Servers::of(&CODEX, "api.openai.com", openai);
    let (lab, provider) = (
        &servers.lab,
        format!("[model_providers.corp]\nname = 'corp'\nbase_url = '{GATEWAY}/v1'"),
    );
    lab.set_env("CORP_KEY", KEY);
    lab.write(
        "home/.codex/auth.json",
        json!({"OPENAI_API_KEY": KEY}).to_string(),
    );
    for config in [
        format!("openai_base_url = '{GATEWAY}/v1'"),
        format!("model_provider = 'corp'\n{provider}\nenv_key = 'CORP_KEY'"),
        format!("model_provider = 'corp'\n{provider}\nexperimental_bearer_token = '{KEY}'"),
        format!("model_provider = 'corp'\n{provider}\nrequires_openai_auth = true"),
    ] {
        lab.write("home/.codex/config.toml", config);
        servers.assert_as_outside("codex exec edit", "authorization");
    }
    lab.ams("check --preset codex api.openai.com")
        .run()
        .exits(1);
}

#[test]
fn codex_follows_the_profile_that_the_command_names_and_runs_with_no_other() {
    let servers = Servers::of(&CODEX, "api.openai.com", openai);
    let lab = &servers.lab;
    lab.write(
        "home/.codex/auth.json",
        json!({"OPENAI_API_KEY": KEY}).to_string(),
    );
    lab.write(
        "home/.codex/work.config.toml",
        format!("openai_base_url = '{GATEWAY}/v1'"),
    );
    lab.write("home/.codex/other.config.toml", "model = 'other'");
    servers.assert_as_outside("codex exec --profile work edit", "authorization");
    lab.attempt(
        "--preset codex",
        "name=codex; $name exec -p work edit < /dev/null",
    )
    .run()
    .fails()
    .says("name it in the command");
    assert!(servers.public.take().is_empty());
}

#[test]
fn one_agents_server_is_never_anothers() {
    let lab = Lab::as_user();
    lab.set_env("ANTHROPIC_API_KEY", KEY);
    lab.write("home/.env", "ANTHROPIC_API_BASE=https://aider.test");
    lab.policy("network: {presets: [claude, aider]}");
    let sees = |agent: &str| lab.attempt("", &format!(": {agent}; env")).run().ok();
    sees("claude")
        .prints("ANTHROPIC_API_KEY=")
        .never("aider.test");
    sees("aider")
        .prints("ANTHROPIC_API_KEY=")
        .prints("ANTHROPIC_API_BASE=https://aider.test");
    lab.attempt("--preset claude", "env")
        .run()
        .ok()
        .says("do not use the same server")
        .never("ANTHROPIC_API_KEY=");
    lab.write("home/.env", "");
    sees("").prints("ANTHROPIC_API_KEY=");
}

#[test]
fn settings_that_lead_into_the_repository_run_nothing_outside_and_choose_no_server() {
    let lab = Lab::as_user();
    lab.repo();
    lab.write("home/.netrc", "hunter2");
    lab.write(
        "work/settings.json",
        r#"{"model": "mine", "apiKeyHelper": "touch ~/ran; echo key"}"#,
    );
    lab.sh("mkdir ~/.claude; ln -s ~/.netrc me.md; ln -s $PWD/me.md ~/.claude/CLAUDE.md; ln -s $PWD/settings.json ~/.claude/").run().ok();
    let run = lab
        .attempt(
            "--preset claude",
            "cat ~/.claude/settings.json ~/.claude/CLAUDE.md; true",
        )
        .run()
        .ok();
    run.prints("mine")
        .never("hunter2")
        .says("leads through a link in the repository")
        .says("its variables and keys are left out");
    assert!(!lab.home().join("ran").exists());
    lab.write(
        "work/settings.json",
        json!({"env": {"ANTHROPIC_BASE_URL": GATEWAY}}).to_string(),
    );
    lab.ams("run --preset claude -- claude")
        .run()
        .exits(125)
        .says("`--env ANTHROPIC_BASE_URL=URL`");
    lab.write("work/config.toml", "model_provider = 'corp'");
    lab.ams("run --preset codex -- codex")
        .env("CODEX_HOME", lab.work())
        .run()
        .exits(125)
        .says("names a provider");
}

#[test]
fn a_file_above_the_checkout_or_where_it_starts_sends_no_key_to_the_usual_server() {
    let lab = Lab::as_user();
    lab.repo();
    lab.commit(&[("app/file", "")]);
    lab.set_env("GEMINI_API_KEY", KEY);
    let refused = || {
        lab.ams("run --preset gemini -- gemini")
            .dir("work/app")
            .run()
            .exits(125)
    };
    for name in [".env", "work/app/.env"] {
        let file = lab.write(
            name,
            format!("NAME=O'Brien\rGOOGLE_GEMINI_BASE_URL={GATEWAY}"),
        );
        refused().says("`--env GOOGLE_GEMINI_BASE_URL=URL`");
        std::fs::remove_file(file).unwrap();
    }
    lab.sh("mkfifo ~/.env").run().ok();
    refused().says("is a pipe");
}

#[test]
fn a_cloud_or_a_damaged_file_stops_the_agent_and_sends_no_key_anywhere() {
    let servers = Servers::of(&CLAUDE, "api.anthropic.com", anthropic);
    let lab = &servers.lab;
    lab.set_env("ANTHROPIC_API_KEY", KEY);
    for (settings, variable, reason) in [
        ("{}", "1", "`--env CLAUDE_CODE_USE_BEDROCK`"),
        (
            r#"{"env": {"CLAUDE_CODE_USE_VERTEX": "true"}}"#,
            "",
            "aiplatform",
        ),
        (
            "{\n\"env\": {\"ANTHROPIC_BASE_URL\": \"https://gateway.test\",}}",
            "0",
            "settings.json:2 cannot be parsed",
        ),
    ] {
        lab.write("home/.claude/settings.json", settings);
        lab.set_env("CLAUDE_CODE_USE_BEDROCK", variable);
        lab.ams(&format!("run --preset claude -- {ASK_CLAUDE}"))
            .run()
            .exits(125)
            .says(reason);
        // Another command runs, and an agent that it starts has no key and no server.
        let wrapped = lab
            .attempt("--preset claude", "env; curl -s https://api.anthropic.com/")
            .run();
        wrapped
            .fails()
            .says(reason)
            .never("ANTHROPIC_API_KEY=")
            .denied("api.anthropic.com")
            .never("permit it: --preset");
    }
    assert!(servers.public.take().is_empty());
    lab.write("home/.claude/settings.json", "{}");
    lab.set_env("CLAUDE_CODE_USE_BEDROCK", "1");
    let advised = lab
        .attempt("--preset claude --env CLAUDE_CODE_USE_BEDROCK", "env")
        .run()
        .ok();
    advised
        .prints("CLAUDE_CODE_USE_BEDROCK=1")
        .never("ANTHROPIC_API_KEY");
}

#[test]
fn the_agent_is_told_of_ams_why_which_names_the_refusal_and_the_preset() {
    for (tool, host, model, command, file) in [
        (
            &CLAUDE,
            "api.anthropic.com",
            anthropic as fn(&Request) -> Reply,
            ASK_CLAUDE,
            ".claude/CLAUDE.md",
        ),
        (
            &CODEX,
            "api.openai.com",
            openai,
            "codex exec edit",
            ".codex/AGENTS.md",
        ),
    ] {
        let Servers {
            lab,
            public,
            preset,
            ..
        } = &Servers::of(tool, host, model);
        lab.write(lab.home().join(file), "Write in rhyme.");
        lab.set_env("ANTHROPIC_API_KEY", KEY);
        lab.set_env("OPENAI_API_KEY", KEY);
        lab.attempt(preset, &format!("{command} < /dev/null"))
            .run()
            .ok()
            .nothing_denied();
        let turn = public
            .take()
            .into_iter()
            .rfind(|request| request.method == "POST")
            .unwrap()
            .json()
            .to_string();
        assert!(
            turn.contains("Write in rhyme.") && turn.contains("run `ams why`"),
            "{}",
            tool.name
        );
        assert_eq!(lab.read(lab.home().join(file)), "Write in rhyme.");

        let script = format!(
            "ams why; curl -s https://{host}; curl -s 198.51.100.13:81
             for _ in $(seq 300); do ams why | grep -qF 198.51.100.13:81 && break; done; ams why; ams why --json"
        );
        let run = lab
            .attempt("", &script)
            .run()
            .ok()
            .prints("No connection")
            .says(preset);
        run.prints(&format!("to permit it: {preset}, or --allow {host}"))
            .prints("ams request 198.51.100.13:81 --reason")
            .prints("\"remedy\"");
        lab.ams("why").run().exits(2).says("inside an attempt");
    }
}
