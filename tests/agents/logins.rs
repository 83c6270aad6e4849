//! A subscription login follows the user's own file, and reaches none of the account's connectors.

use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use lab::tools::{CLAUDE, CODEX};
use lab::{Lab, Reply, Request, Witness};
use serde_json::json;

use crate::lab_with;
use crate::models::{anthropic, openai};

const REFRESH: &str = "refresh-token-of-the-user";
/// In seconds, in the year 2096.
const LATER: u64 = 4_000_000_000;

fn claude_login(lab: &Lab, token: &str, ends: u64) {
    let login = json!({"claudeAiOauth": {"accessToken": token, "refreshToken": REFRESH, "expiresAt": ends * 1000,
        "scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}});
    lab.write("home/.claude/.credentials.json", login.to_string());
}

/// Returns the access token.
fn codex_login(lab: &Lab, name: &str, ends: u64) -> String {
    let claims = json!({"exp": ends, "email": "user@example.com",
        "https://api.openai.com/auth": {"chatgpt_plan_type": "pro", "chatgpt_account_id": "a1", "chatgpt_user_id": "u1"}});
    let token = format!(
        "e30.{}.{name}",
        BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
    );
    let login = json!({"auth_mode": "chatgpt", "last_refresh": "2090-01-01T00:00:00Z",
        "tokens": {"id_token": token, "access_token": token, "refresh_token": REFRESH, "account_id": "a1"}});
    lab.write("home/.codex/auth.json", login.to_string());
    // The stand-in reads no zstd.
    lab.write(
        "home/.codex/config.toml",
        "features.enable_request_compression = false",
    );
    token
}

/// A model that takes only the token which the result holds.
fn checking(lab: &Lab, host: &str, model: fn(&Request) -> Reply) -> (Witness, Arc<Mutex<String>>) {
    let valid = Arc::new(Mutex::new(String::new()));
    let known = valid.clone();
    let answer = move |request: &Request| match request.header("authorization") {
        Some(value) if value.ends_with(&*known.lock().unwrap()) => model(request),
        _ => Reply::json(
            401,
            &json!({"type": "error", "error": {"type": "authentication_error", "message": "expired"}}),
        ),
    };
    (Witness::at(lab, host, answer), valid)
}

/// The agent's tool call lasts until its `file` has the token that `renew` gives the user.
fn assert_follows(lab: &Lab, agent: &str, file: &str, renew: impl FnOnce()) {
    let wait = format!(
        "«touch waiting; for n in $(seq 600); do grep -q renewed ~/{file} && break; sleep 0.1; done; cat ~/{file} > seen»"
    );
    let running = lab
        .sh(&format!(
            "ams run --here --preset {agent} \"$0\" < /dev/null"
        ))
        .arg(wait)
        .spawn();
    lab::wait_until("the tool call", || lab.work().join("waiting").exists());
    renew();
    running.wait().ok().prints("all done");
    assert!(lab.read("work/seen").contains("renewed") && !lab.read("work/seen").contains(REFRESH));
    assert!(lab.read(lab.home().join(file)).contains(REFRESH));
    lab.assert_not_kept(REFRESH);
    lab.assert_not_kept("renewed-token");
}

#[test]
fn claude_goes_on_with_a_login_that_was_renewed_outside_and_an_expired_one_is_named() {
    let lab = lab_with(&CLAUDE);
    let (_api, valid) = checking(&lab, "api.anthropic.com", anthropic);
    claude_login(&lab, "first-token", LATER);
    *valid.lock().unwrap() = "first-token".into();
    assert_follows(
        &lab,
        "claude -- claude -p --allowedTools Bash --",
        ".claude/.credentials.json",
        || {
            *valid.lock().unwrap() = "renewed-token".into();
            claude_login(&lab, "renewed-token", LATER);
        },
    );
    claude_login(&lab, "old", 1_000_000_000);
    lab.ams("run --preset claude -- claude --version")
        .run()
        .ok()
        .says("your claude login expired");
}

#[test]
fn codex_goes_on_with_a_login_that_was_renewed_outside_and_an_expired_one_is_named() {
    let lab = lab_with(&CODEX);
    let (_api, valid) = checking(&lab, "chatgpt.com", openai);
    *valid.lock().unwrap() = codex_login(&lab, "first-token", LATER);
    assert_follows(
        &lab,
        "codex -- codex exec -m labmodel",
        ".codex/auth.json",
        || {
            *valid.lock().unwrap() = codex_login(&lab, "renewed-token", LATER);
        },
    );
    codex_login(&lab, "old", 1_000_000_000);
    lab.ams("run --preset codex -- codex --version")
        .run()
        .ok()
        .says("your codex login expired");
    lab.policy("network: {presets: [codex]}");
    let other = lab.ams("run --here -- true").run().ok();
    assert_eq!(other.messages().len(), 1, "{other}");
}

#[test]
fn a_renewed_login_is_never_written_through_a_link() {
    let lab = Lab::as_user();
    claude_login(&lab, "first-token", LATER);
    let target = lab.mkdir("target");
    let script = format!(
        "rm -r ~/.claude; ln -s {} ~/.claude; echo ready; cat",
        target.display()
    );
    let running = lab.attempt("--preset claude", &script).spawn();
    running.wait_for_stdout("ready");
    claude_login(&lab, "renewed-token", LATER);
    running.wait_for_stderr("is not renewed");
    running.wait().ok();
    assert_eq!(target.read_dir().unwrap().count(), 0);
}

#[test]
fn an_accounts_connectors_are_closed_unless_the_policy_names_their_host() {
    let lab = lab_with(&CODEX);
    let api = Witness::at(&lab, "chatgpt.com", openai);
    codex_login(&lab, "token", LATER);
    let connectors = || {
        api.take()
            .iter()
            .filter(|request| request.path.contains("/ps/mcp"))
            .count()
    };
    let run = |options: &str, script: &str| {
        lab.attempt(&format!("--preset codex {options}"), script)
            .run()
            .ok()
    };
    let (codex, curl) = (
        "codex exec -m labmodel edit < /dev/null",
        "curl -s -d '{}' https://chatgpt.com/backend-api/ps/mcp",
    );
    run("", codex).prints("all done").nothing_denied();
    run("", curl).denied("chatgpt.com");
    assert_eq!(connectors(), 0);
    for script in [codex, curl] {
        run("--allow chatgpt.com", script);
        assert!(connectors() > 0, "{script}");
    }
}
