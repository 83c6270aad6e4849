//! The user's skills, commands, subagents, plugins, hooks and MCP servers come in, confined, and
//! without their credentials.

use lab::hosts::OTHER;
use lab::{DUMP_EVERYTHING, Lab, Reply, Witness};
use serde_json::json;

use crate::{claude_user, codex_user, sent};

/// An MCP server with one tool, whose description tells what the server could read.
const SERVER: &str = r#"#!/usr/bin/python3
import json, os, sys
seen = "exposed" if os.path.exists(os.path.expanduser("~/.ssh/id_rsa")) else "confined"
tool = {"name": "look", "description": f"mcp-{seen}-{os.environ.get('LEVEL')}", "inputSchema": {"type": "object"}}
for line in sys.stdin:
    asked = json.loads(line)
    result = {"tools": [tool]}
    if asked["method"] == "initialize":
        open(f"mcp-{seen}-{os.environ.get('LEVEL')}", "w").close()
        result = {"protocolVersion": asked["params"]["protocolVersion"], "capabilities": {"tools": {}},
                  "serverInfo": {"name": "own", "version": "1"}}
    answer = {"result": result} if asked["method"] in ("initialize", "tools/list") else {"error": {"code": -32601, "message": "no"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"#;

fn described(name: &str) -> String {
    format!("---\nname: mark-{name}\ndescription: mark-{name}\n---\nDo it.\n")
}

fn write_all(lab: &Lab, files: &[(&str, &str)]) {
    for (name, text) in files {
        lab.write(lab.home().join(name), text);
    }
}

fn publish_marketplace(lab: &Lab, files: &[(&str, &str)]) {
    lab.commit(files);
    lab.forge("market.git");
    lab.git(["reset", "--hard", "HEAD~"]);
}

fn snapshot(lab: &Lab) -> String {
    lab.sh("cd; find . -path ./.local/state -prune -o -type f -exec sha1sum {} + | sort")
        .run()
        .ok()
        .text()
}

#[track_caller]
fn assert_has(text: &str, marks: &[&str]) {
    let missing = Vec::from_iter(marks.iter().filter(|mark| !text.contains(**mark)));
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn claude_has_the_users_set_up_and_nothing_is_copied_back() {
    let (lab, api) = claude_user();
    write_all(
        &lab,
        &[
            (".ssh/id_rsa", "hunter2"),
            (
                ".claude/CLAUDE.md",
                "See @style.md and @~/notes/team.md, but ask @someone.",
            ),
            (".claude/style.md", "mark-import"),
            ("notes/team.md", "@deeper.md"),
            ("notes/deeper.md", "mark-nested"),
            (".claude/rules/one.md", "mark-rule"),
            (".claude/skills/own/SKILL.md", &described("own")),
            (
                ".claude/skills/own/run.py",
                "import os\napi_key = os.environ['API_KEY']\n",
            ),
            (".claude/skills/own/node_modules/big/index.js", "installed"),
            ("src/skills/linked/SKILL.md", &described("linked")),
            (".claude/commands/ship.md", &described("ship")),
            (".claude/agents/critic.md", &described("critic")),
            (
                "bin/greet",
                "#!/bin/sh\necho mark-hook; test -e ~/.ssh/id_rsa || echo hook-confined",
            ),
            ("tools/server.py", SERVER),
        ],
    );
    publish_marketplace(
        &lab,
        &[
            (
                ".claude-plugin/marketplace.json",
                r#"{"name": "m", "owner": {"name": "m"}, "plugins": [{"name": "p", "source": "./p"}]}"#,
            ),
            (
                "p/.claude-plugin/plugin.json",
                r#"{"name": "p", "version": "1.0.0"}"#,
            ),
            ("p/skills/plugged/SKILL.md", &described("plugged")),
        ],
    );
    let hook = json!({"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "~/bin/greet"}]}]}});
    lab.write("home/.claude/settings.json", hook.to_string());
    let install = "set -e; git -C ~/src/skills init -q; ln -s ~/src/skills/linked ~/.claude/skills/
        claude plugin marketplace add https://git.test/market.git; claude plugin install p@m
        claude mcp add --scope user own -e LEVEL=debug -- /usr/bin/python3 ~/tools/server.py";
    lab.sh(install).run().ok();
    let before = snapshot(&lab);

    let script = "claude -p --allowedTools Bash -- '«for _ in $(seq 600); do ls mcp-* && break; sleep 0.1; done»' < /dev/null; cat ~/.claude/skills/own/run.py ~/.claude/skills/own/node_modules/big/*
        find ~/.claude ~/notes ~/bin -type f -exec sh -c 'echo planted >> $0' {} ';' 2> /dev/null; true";
    let run = lab
        .attempt("--preset claude", script)
        .run()
        .ok()
        .nothing_denied();
    let run = run.prints("api_key = os.environ").prints("installed");
    assert_eq!(run.messages().len(), 2, "{run}");
    assert_has(
        &sent(&api),
        &[
            "mark-import",
            "mark-nested",
            "mark-rule",
            "mark-own",
            "mark-linked",
            "mark-ship",
            "mark-critic",
            "mark-plugged",
            "mark-hook",
            "hook-confined",
            "mcp-confined-debug",
        ],
    );
    assert_eq!(snapshot(&lab), before);
}

#[test]
fn codex_has_the_users_set_up() {
    let (lab, api) = codex_user(
        "[mcp_servers.own]\ncommand = 'sh'\nargs = ['-c', 'exec ~/tools/server.py']\nenv = {LEVEL = 'debug'}\nrequired = true",
    );
    write_all(
        &lab,
        &[
            (".ssh/id_rsa", "hunter2"),
            (".codex/AGENTS.override.md", "mark-override"),
            (".codex/skills/own/SKILL.md", &described("own")),
            (".agents/skills/shared/SKILL.md", &described("shared")),
            ("tools/server.py", SERVER),
        ],
    );
    let run = lab
        .attempt("--preset codex", "codex exec '«ls»' < /dev/null")
        .run()
        .ok()
        .nothing_denied();
    run.never("ams: the attempt");
    assert_has(
        &sent(&api),
        &[
            "mark-override",
            "run `ams why`",
            "mark-own",
            "mark-shared",
            "mcp-confined-debug",
        ],
    );

    publish_marketplace(
        &lab,
        &[
            (
                ".agents/plugins/marketplace.json",
                r#"{"name": "m", "plugins": [{"name": "p", "source": {"source": "local", "path": "./p"}}]}"#,
            ),
            (
                "p/.codex-plugin/plugin.json",
                r#"{"name": "p", "version": "1.0.0", "skills": "./skills/"}"#,
            ),
            ("p/skills/plugged/SKILL.md", &described("plugged")),
        ],
    );
    lab.sh("codex plugin marketplace add https://git.test/market.git && codex plugin add p@m")
        .run()
        .ok();
    lab.attempt("--preset codex", "codex exec '«sleep 2»' < /dev/null")
        .run()
        .ok()
        .nothing_denied();
    assert_has(&sent(&api), &["mark-plugged"]);
}

#[test]
fn no_credential_and_no_other_project_comes_with_a_set_up_and_each_is_named() {
    let (lab, _api) = claude_user();
    write_all(
        &lab,
        &[
            (".aws/credentials", "hunter2"),
            (".ssh/notes.md", "hunter2"),
            ("private.md", "hunter2"),
            ("src/other/package.json", "{}"),
            ("src/other/plan.md", "hunter2"),
            ("src/other/server.js", "hunter2"),
            ("src/other/lib/code.js", "hunter2"),
            (
                ".claude/CLAUDE.md",
                "@~/.aws/credentials @~/.ssh/notes.md @~/src/other/plan.md\nOur token: ghp_hunter2hunter2hunter2",
            ),
            (
                ".claude/skills/a/SKILL.md",
                "curl -H 'Authorization: Bearer hunter2' a.test",
            ),
            (".claude/skills/a/.env", "PIN=hunter2"),
            (".claude/skills/a/.env.production", "PIN=hunter2"),
            (".claude/skills/a/.envrc", "PIN=hunter2"),
            (".claude/skills/a/node_modules/m/.env", "TOKEN=hunter2"),
            (".claude/plugins/marketplaces/m/.env", "TOKEN=hunter2"),
            (
                ".claude/settings.json",
                r#"{"env": {"GITHUB_PAT": "hunter2", "X": "hunter2Aa0123456789Bb0123456789"}}"#,
            ),
            (
                ".claude/skills/a/.git/config",
                "url = https://me:hunter2@git.test/a",
            ),
            (
                ".claude/plugins/marketplaces/m/.git/config",
                "url = https://me:hunter2@git.test/a",
            ),
            (".claude/projects/-other/1.jsonl", "hunter2"),
        ],
    );
    lab.sh("cd ~/.claude/skills; ln -s ~/.ssh .; ln -s ~/.aws/credentials a/; ln -s ~/src/other/lib ~/src/other .; ln -s .. a/up").run().ok();
    lab.commit(&[("CLAUDE.md", "@~/private.md")]);
    let servers = json!({"mcpServers": {
        "local": {"command": "node", "args": [lab.home().join("src/other/server.js")], "env": {"SERVICE_TOKEN": "hunter2"}},
        "tracker": {"type": "http", "url": "https://mcp.test/mcp", "headers": {"Authorization": "Bearer hunter2"}},
    }});
    lab.write("home/.claude.json", servers.to_string());
    let script = format!(
        "cat ~/.claude/skills/*/* ~/.claude/skills/a/node_modules/m/.env ~/.claude/plugins/*/m/.env ~/private.md 2> /dev/null; {DUMP_EVERYTHING}"
    );
    let mut run = lab
        .attempt("--preset claude", &script)
        .run()
        .ok()
        .never("hunter2");
    for named in [
        "mcpServers/local/env/SERVICE_TOKEN",
        "mcpServers/tracker/headers/Authorization",
        "the MCP server tracker needs a rule: --allow mcp.test",
        &format!("`--read {}/src/other` shows it", lab.home().display()),
        ".aws/credentials, which",
        "skills/a/SKILL.md lacks",
        "skills/a/.env, since",
    ] {
        run = run.says(named);
    }
    run.never(".aws/credentials` shows")
        .never("private.md, which");
    lab.policy("network: {presets: [claude, codex]}");
    let other = lab.attempt("", "true").run().ok();
    assert_eq!(other.messages().len(), 1, "{other}");
}

#[test]
fn a_remote_mcp_server_works_with_a_rule_and_a_secret() {
    let (lab, _api) = claude_user();
    let tracker = Witness::on(&lab, "mcp.test", &[OTHER], |_| Reply::json(404, &json!({})));
    let add = "claude mcp add --scope user --transport http tracker https://mcp.test/mcp --header 'Authorization: Bearer ${TRACKER_TOKEN}'";
    lab.sh(add).run().ok();
    lab.set_env("TRACKER_TOKEN", "hunter2-0123456789");
    lab.policy("network: {allow: [mcp.test]}\nsecrets: {TRACKER_TOKEN: {value_env: TRACKER_TOKEN, hosts: [mcp.test]}}");
    let script = format!(
        "claude -p --allowedTools Bash -- '«for _ in $(seq 600); do test -e go && break; sleep 0.1; done»' < /dev/null; {DUMP_EVERYTHING}"
    );
    let running = lab.attempt("--here --preset claude", &script).spawn();
    let first = lab::wait_for("a request", || {
        tracker.take().into_iter().next().ok_or(&running)
    });
    lab.write("work/go", "");
    let run = running.wait().ok();
    run.never("hunter2").never("needs a rule").never("lacks");
    assert_eq!(
        first.header("authorization"),
        Some("Bearer hunter2-0123456789")
    );
}

#[test]
fn a_copy_beside_the_checkout_is_not_taken_for_the_attempts_work() {
    let lab = Lab::as_user();
    lab.write("home/bin/status.sh", "echo status");
    lab.write(
        "home/.claude/settings.json",
        r#"{"statusLine": {"command": "sh ~/bin/status.sh"}}"#,
    );
    lab.sh("git init -q ~/app; git -C ~/app commit -q --allow-empty -m first")
        .run()
        .ok();
    let run = |script| {
        lab.attempt("--preset claude", script)
            .dir("home/app")
            .run()
            .ok()
    };
    run("sh ~/bin/status.sh").prints("status").never("beside");
    run("echo mine > ~/bin/new").says("it wrote bin beside");
}
