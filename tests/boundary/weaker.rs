//! Confinement never weakens in silence.

use lab::Lab;
use serde_json::json;

use crate::support::{Mounts, failing_unshare, in_every_setting, landlock_abi, without_namespaces};

const LINE: &str = "confinement is weaker";

#[test]
fn kernel_what_is_weaker_is_said_once_and_recorded() {
    in_every_setting(|lab, mounts| {
        let (abi, is_shared) = (landlock_abi(), mounts == Mounts::Shared);
        let expected = [
            ("no_private_view", is_shared),
            ("signals_open", abi < 6),
            ("unix_sockets_hidden", abi < 9 && !is_shared),
            ("unix_sockets_refused", abi < 9 && is_shared),
        ];
        let expected: Vec<_> = expected
            .iter()
            .filter(|(_, is)| *is)
            .map(|(name, _)| *name)
            .collect();
        let run = lab.attempt("", "true").run().ok();
        assert_eq!(run.record()["confinement"], json!(expected));
        assert_eq!(
            run.stderr.matches(LINE).count(),
            usize::from(!expected.is_empty()),
            "{run}"
        );
        let quiet = lab.attempt("--quiet", "true").run().ok();
        assert_eq!(quiet.stderr.contains(LINE), is_shared, "{quiet}");
        let shown = lab.ams("show").run().ok();
        assert!(
            expected.iter().all(|name| shown.stdout.contains(name)),
            "{shown}"
        );
    });
}

#[test]
fn a_merge_check_says_so_too() {
    let lab = Lab::as_user();
    lab.repo();
    lab.policy("workspace: {validate: 'true'}");
    lab.attempt("", "touch new").run().ok();
    without_namespaces(|| drop(lab.ams("merge").run().ok().says("no mount namespace")));
}

#[test]
fn a_passing_shortage_ends_the_run_and_weakens_nothing() {
    for lab in [Lab::new(), Lab::as_user()] {
        failing_unshare(libc::ENOMEM, || {
            let run = lab.attempt("", "echo sta''rted").run().exits(125);
            let run = run.says("Cannot allocate memory").never("started");
            assert_eq!(run.record()["confinement"], json!(null));
        });
        lab.assert_clean();
    }
}

#[test]
fn a_policy_can_require_the_private_view() {
    let lab = Lab::as_user();
    lab.policy("files: {require_private_view: true}");
    lab.attempt("", "echo sta''rted")
        .run()
        .ok()
        .prints("started");
    without_namespaces(|| {
        let run = lab.attempt("", "echo sta''rted").run().exits(125);
        let run = run.says("files.require_private_view").never("started");
        run.says("permit user namespaces");
    });
    lab.assert_clean();
}

#[test]
fn where_apparmor_refuses_namespaces_the_fix_is_a_command_that_installs_a_profile() {
    let lab = Lab::as_user();
    // Debian 12's parser knows neither of these lines. The stand-in also keeps it from the kernel.
    let has_abi_4 = std::path::Path::new("/etc/apparmor.d/abi/4.0").exists();
    let known = if has_abi_4 {
        ""
    } else {
        "/^abi /d; /userns,/d"
    };
    let parser = format!(
        "#!/bin/sh\nsed '{known}' \"$2\" | /usr/sbin/apparmor_parser --skip-kernel-load --skip-cache --quiet && echo parsed"
    );
    lab.write("opt/bin/apparmor_parser", parser);
    let as_on_ubuntu = "set -e; mkdir -p /run/kernel/random /etc/apparmor.d/abi
        touch /etc/apparmor.d/abi/4.0; cd /run/kernel; mount --bind /proc/sys/kernel/random random
        echo 1 > apparmor_restrict_unprivileged_userns; mount --rbind . /proc/sys/kernel";
    lab.sh(as_on_ubuntu).user(0).run().ok();
    let ams = lab.mkdir("my tools {[*]}").join("ams");
    std::fs::hard_link(lab.path("opt/bin/ams"), &ams).unwrap();
    without_namespaces(|| {
        let findings = lab.cmd(&ams).words("doctor --json").run().ok().json();
        let mut fixes = findings.as_array().unwrap().iter();
        let fix = fixes.find(|found| found["check"] == "namespaces").unwrap()["fix"].as_str();
        let (_, command) = fix.unwrap().split_once("AppArmor profile: ").unwrap();
        lab.cmd(&ams)
            .words("run -q -- true")
            .run()
            .ok()
            .says(command);
        lab.sh(command).run().ok().prints("parsed");
        let profile = lab.sh("cat /etc/apparmor.d/ams-*").run().ok();
        profile
            .prints(r#"/my\x20tools\x20\x7b\x5b\x2a\x5d\x7d/ams" flags=(unconfined)"#)
            .prints("userns,");
    });
}

#[test]
fn without_a_view_tools_and_dependencies_still_come_and_a_line_says_what_differs() {
    let lab = Lab::as_user();
    lab.repo();
    lab.commit(&[(".gitignore", "node_modules\n")]);
    lab.write(
        "work/node_modules/.bin/own",
        "#!/bin/sh\necho \"local $0\"\n",
    );
    lab.write(
        "home/.cargo/bin/global",
        "#!/bin/sh\ncat ~/.cargo/config.toml; ! cat ~/.cargo/cred*\n",
    );
    lab.write("home/.cargo/config.toml", "[alias]\nb = 'build'\n");
    lab.write("home/.cargo/credentials.toml", "token = 'decoy'\n");
    lab.write("home/.cache/ms-playwright/chromium-1/chrome", "browser\n");
    lab.add_to_path(lab.path("work/node_modules/.bin"));
    lab.add_to_path(lab.path("home/.cargo/bin"));
    let script = r#"set -e; own; global; cat "$PLAYWRIGHT_BROWSERS_PATH"/chromium-1/chrome; git log --format=%s
        echo "$MAVEN_OPTS" | grep -F "$HOME"; echo run >> ~/.cache/runs; wc -l < ~/.cache/runs"#;
    without_namespaces(|| {
        for runs in ["\n1\n", "\n2\n"] {
            let run = lab
                .attempt("", script)
                .run()
                .ok()
                .says("not at your paths")
                .never("decoy");
            run.prints("/workspaces/")
                .prints("build")
                .prints("browser\nchange")
                .prints(runs);
        }
        lab.policy("limits: {tmp_size: 1G}");
        lab.attempt("", "true")
            .run()
            .exits(125)
            .says("limits.tmp_size");
    });
}
