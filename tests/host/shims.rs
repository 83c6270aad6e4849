//! Wrappers, called as loopover calls an agent.

use std::path::PathBuf;

use lab::tools::{CLAUDE, CODEX};
use lab::{Cmd, Lab, postgres};

use crate::server::start_agent;

/// Installs wrappers for stand-ins of claude and codex, which run `script`. They come first on PATH.
fn wrap(lab: &Lab, script: &str, options: &str) {
    for name in ["claude", "codex"] {
        lab.write(format!("opt/real/{name}"), format!("#!/bin/sh\n{script}\n"));
    }
    lab.add_to_path(lab.path("opt/real"));
    install(lab, options);
}

fn install(lab: &Lab, options: &str) -> PathBuf {
    let directory = lab.path("home/it's wrappers");
    let install = lab.ams("shim install").arg(&directory);
    install.words("claude codex").words(options).run().ok();
    lab.add_to_path(&directory);
    directory
}

/// With nothing but HOME and PATH.
fn spawn<'a>(lab: &'a Lab, line: &str) -> Cmd<'a> {
    let bare = r#"exec env -i HOME="$HOME" PATH="$PATH" "$@""#;
    lab.sh(bare).arg("caller").words(line)
}

#[test]
fn a_wrapper_confines_in_place_and_keeps_arguments_stdout_and_status() {
    let lab = Lab::as_user();
    lab.web();
    lab.repo();
    lab.mkdir("tree");
    lab.git(["worktree", "add", "-q", "../tree"]);
    let _agent = start_agent(&lab);
    let policy = lab.write(
        "srv/miner.yml",
        "networkAllowlist: {extraHosts: [api.test]}",
    );
    let script = r#"printf '%s|' "$@"; printf '\377\r\n\0'; curl -s https://api.test/ https://other.test/ > got
        git add got && git commit -qm fetched && exit 7"#;
    wrap(&lab, script, &format!("--policy {}", policy.display()));
    let line = "claude --print --allowedTools Read Bash -- '--here $(x) \"y\"' ''";
    let out = spawn(&lab, line).dir("tree").run().exits(7);
    assert_eq!(
        out.stdout_bytes,
        b"--print|--allowedTools|Read|Bash|--|--here $(x) \"y\"||\xff\r\n\0"
    );
    assert_eq!(lab.git(["show", "tree:got"]), "api.test");
    assert!(lab.hits("other.test").is_empty());
    // The wrapper remembers where the state is.
    let record = lab.ams("show --json").dir("tree").run().ok().json();
    assert_eq!(record["program"], "claude");
    assert_eq!(record["denied"][0]["host"], "other.test");
}

#[test]
fn sigkill_for_the_wrapper_ends_the_whole_attempt() {
    let lab = Lab::as_user();
    let _agent = start_agent(&lab);
    wrap(&lab, "setsid sleep 600 & echo started; sleep 600", "");
    let claude = spawn(&lab, "claude").spawn();
    claude.wait_for_stdout("started");
    claude.signal(libc::SIGKILL);
    assert_eq!(claude.wait().code, -libc::SIGKILL);
    lab.assert_clean();
    assert!(lab.ams("show --json").run().ok().json()["finished_at"].is_string());
}

#[test]
fn an_agent_starts_another_inside_its_attempt_and_codex_loses_its_own_sandbox() {
    let lab = Lab::new();
    let script = r#"echo "$(basename "$0") $* $AMS_ATTEMPT_ID"; [ "$1" != exec ] || claude inner"#;
    wrap(&lab, script, "-- --run-id job");
    let out = spawn(&lab, "codex exec --json --sandbox workspace-write fix")
        .run()
        .ok();
    assert_eq!(
        out.says("ams confines it").text(),
        "codex exec --json --sandbox=danger-full-access fix job-a1\nclaude inner job-a1"
    );
}

#[test]
fn the_real_agents_start_through_their_wrappers() {
    let lab = Lab::as_user();
    lab.tool(&CLAUDE);
    lab.tool(&CODEX);
    let _agent = start_agent(&lab);
    install(&lab, "");
    spawn(&lab, "claude --version")
        .run()
        .ok()
        .prints("Claude Code");
    spawn(&lab, "codex exec --json --sandbox workspace-write --help")
        .run()
        .ok()
        .prints("Usage: codex exec");
    assert_eq!(
        lab.ams("list --json")
            .run()
            .ok()
            .json()
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn a_secret_in_a_file_gets_the_fork_to_a_wrapped_agent() {
    let lab = Lab::as_user();
    let (_agent, server) = (start_agent(&lab), lab.postgres());
    server.sql("shop", "SET ROLE app; CREATE TABLE t AS SELECT 'a row'");
    let url = lab.write("home/parent-url", postgres::url("app", "db.test"));
    lab.policy(&format!(
        "database: {{provider: postgres, url_file: {}}}",
        url.display()
    ));
    let script = r#"psql -XAtc 'DELETE FROM t RETURNING *' "$DATABASE_URL" && ! cat "$1""#;
    wrap(&lab, script, "");
    spawn(&lab, "claude").arg(url).run().ok().prints("a row");
    assert_eq!(server.sql("shop", "TABLE t"), "a row");
}

#[test]
fn installing_replaces_only_a_wrapper_and_checks_what_it_is_given() {
    let lab = Lab::new();
    lab.write("work/bin/codex", "#!/bin/sh\necho mine\n");
    lab.ams("shim install bin claude codex")
        .run()
        .exits(2)
        .says("is no wrapper");
    assert_eq!(lab.read("work/bin/codex"), "#!/bin/sh\necho mine\n");
    for line in [
        "../claude",
        "ams",
        "claude --policy none",
        "claude -- --nonsense",
        "claude -- sh",
    ] {
        lab.ams("shim install bin").words(line).run().exits(2);
    }
    assert!(!lab.path("work/bin/claude").exists());
    for directory in ["bin", "bin", "more"] {
        lab.ams("shim install")
            .args([directory, "absent"])
            .run()
            .ok();
        lab.add_to_path(lab.work().join(directory));
    }
    spawn(&lab, "absent")
        .run()
        .exits(127)
        .says("only as a wrapper");
}
