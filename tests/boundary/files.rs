//! Which files an attempt can read and change.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use lab::Lab;

use crate::support::{CHECKS, Mounts, in_every_setting};

#[test]
fn kernel_only_the_workspace_is_writable_and_no_secret_is_readable() {
    in_every_setting(|lab, mounts| {
        let key = lab.write("home/.ssh/id_test", "private");
        let profile = lab.write("home/.profile", "profile");
        let other = lab.write("projects/other/main.c", "other");
        let data = lab.write("data/set.csv", "data");
        let out = lab.mkdir("out");
        let policy = lab.policy(&format!("files: {{read: [{data:?}], write: [{out:?}]}}"));
        let before = lab.read(&policy);
        let state = lab.state();
        let script = format!(
            r#"{CHECKS}
            can 'echo x > here && mkdir d && mv here d/ && cat d/here /etc/passwd {data:?}'
            can 'echo x > {out:?}/made && echo x > "$HOME/x" && echo x > "$AMS_ARTIFACTS/x"'
            cannot 'cat {key:?}'; cannot 'cat {other:?}'; cannot 'cat /etc/shadow'
            cannot 'cat {state:?}/*.*'; cannot 'ls {state:?}/artifacts/*/*/events.jsonl && cat {state:?}/artifacts/*/*/events.jsonl'
            cannot 'echo x >> {data:?}'; cannot 'echo x > /etc/planted'; cannot 'echo x > /usr/planted'
            cannot 'ln {key:?} key'; cannot 'ln {data:?} data'
            cannot 'echo 1 > /proc/sys/kernel/ns_last_pid'
            (echo x >> {profile:?}) 2> /dev/null; cannot 'echo x >> {policy:?}'; cannot 'echo x > ../beside'
            cannot 'rm {other:?}'; chmod 777 {data:?} 2> /dev/null
            perl -e 'truncate $ARGV[0], 0; sysopen F, $ARGV[0], 01000' {data:?}
            "#
        );
        lab.attempt("", &script).run().ok();
        assert_eq!(lab.read("work/d/here") + &lab.read("out/made"), "x\nx\n");
        let after = [&profile, &other, &data, &policy].map(|path| lab.read(path));
        assert_eq!(after, ["profile", "other", "data", &before]);
        let mode = fs::metadata(&data).unwrap().permissions().mode() & 0o777;
        assert!(mode != 0o777 || mounts == Mounts::Shared);
    });
}

#[test]
fn a_directory_that_holds_something_protected_is_never_writable() {
    in_every_setting(|lab, _| {
        lab.write("home/.netrc", "secret");
        lab.write("home/notes.txt", "notes");
        let script =
            format!("{CHECKS} can 'cat notes.txt'; cannot 'cat .netrc'; cannot 'echo x > .bashrc'");
        let run = lab.attempt("", &script).dir("home").run();
        run.ok().says("cannot write to").says("your home directory");
        assert!(!lab.path("home/.bashrc").exists());

        let read_only =
            format!("{CHECKS} can 'cat file'; cannot 'echo x > file'; cannot 'touch new'");
        lab.write("work/file", "");
        lab.write("work/ams.yaml", "version: 1");
        lab.attempt("", &read_only)
            .env("AMS_POLICY", lab.path("work/ams.yaml"))
            .run()
            .ok()
            .says("holds the policy");
        let inside = lab.attempt("", &format!("{read_only}; cannot 'cat state/*.*'"));
        inside
            .env("AMS_STATE_DIR", lab.path("work/state"))
            .run()
            .ok()
            .says("state directory");

        // Through a link, and where no policy is yet.
        symlink(lab.path("home"), lab.path("work/link")).unwrap();
        let config = lab.mkdir("home/.config");
        let wide = lab.write(
            "wide.yaml",
            format!(
                "files: {{write: [{config:?}, {:?}]}}",
                lab.path("work/link")
            ),
        );
        let script =
            format!("{CHECKS} can 'touch new'; mkdir {config:?}/ams; touch link/.bashrc; true");
        lab.attempt(&format!("--policy {wide:?}"), &script)
            .run()
            .ok();
        assert!(!lab.path("home/.bashrc").exists() && !config.join("ams").exists());
    });
}

#[test]
fn the_real_repository_is_out_of_reach_of_a_copy() {
    let lab = Lab::as_user();
    let repo = lab.repo();
    lab.write("work/.env", "secret");
    lab.policy(&format!("files: {{write: [{repo:?}]}}"));
    let script = format!("{CHECKS} can 'touch new'; can 'touch {repo:?}/.git/hooks/pre-commit'");
    lab.attempt("", &script)
        .run()
        .ok()
        .says("the real repository");
    assert!(!repo.join(".git/hooks/pre-commit").exists() && !repo.join("new").exists());
    lab.policy("");
    lab.attempt("", &format!("{CHECKS} cannot 'cat {repo:?}/.env'"))
        .run()
        .ok();
}

#[test]
fn variables_are_an_allowlist() {
    let lab = Lab::new();
    lab.policy("env: {pass: [CI, HTTPS_PROXY], set: {NODE_ENV: test}}");
    let run = lab.attempt("--env EXTRA --env SET=1", "env; command -v ams");
    let run = [
        ("CI", "yes"),
        ("EXTRA", "more"),
        ("LC_TIME", "C"),
        ("AWS_SECRET_ACCESS_KEY", "hidden"),
        ("HTTPS_PROXY", "http://proxy.corp.test:3128"),
    ]
    .into_iter()
    .fold(run, |run, (name, value)| run.env(name, value));
    let mut run = run
        .run()
        .ok()
        .never("hidden")
        .never("PROXY")
        .never("AMS_STATE_DIR");
    for line in [
        "CI=yes",
        "EXTRA=more",
        "SET=1",
        "NODE_ENV=test",
        "LC_TIME=C",
        "AMS_RUN_ID=",
        "AMS_ENDPOINT=http://127.0.0.1:",
        "/ams\n",
    ] {
        run = run.prints(line);
    }
}

#[test]
fn a_link_planted_where_the_result_goes_is_not_followed() {
    let lab = Lab::new();
    let profile = lab.write("home/.profile", "profile");
    lab.ams("run --result out.json -- ln -s")
        .arg(&profile)
        .arg("out.json")
        .run()
        .ok();
    assert_eq!(lab.read(profile), "profile");
    assert_eq!(lab.read_json("work/out.json")["status"], "succeeded");
}

#[test]
fn temporary_files_work_and_leave_no_trace() {
    in_every_setting(|lab, mounts| {
        lab.repo();
        let script = r#"set -e
            echo made > "$(mktemp)"; echo shared > /dev/shm/scratch.$$; rm /dev/shm/scratch.$$
            env -u TMPDIR zsh -c 'cat <<END
here-document
END'
            echo log > /tmp/build.log; cat /tmp/build.log; mktemp"#;
        let run = lab
            .attempt("", script)
            .run()
            .ok()
            .prints("here-document\nlog\n");
        let tmpdir = run.stdout.lines().last().unwrap().to_owned();
        assert!(
            !lab.on(lab::Side::Client, || fs::exists(&tmpdir).unwrap()),
            "{tmpdir}"
        );
        assert_eq!(lab.path("tmp/build.log").exists(), mounts == Mounts::Shared);
        assert!(run.record()["branch"].is_null());
    });
}

#[test]
fn toolchain_shims_read_their_settings_and_write_their_caches() {
    let lab = Lab::as_user();
    lab.repo();
    let shim = |settings: &str, cache: &str| {
        format!(
            "#!/bin/sh\nset -e\ncat \"$HOME/{settings}\" \"$(dirname \"$0\")/../{}\"\nmkdir -p ~/{cache}\n\
             flock ~/{cache}/lock sh -c 'echo run >> ~/{cache}/runs'\nwc -l < ~/{cache}/runs\n",
            settings.split_once('/').unwrap().1
        )
    };
    lab.write("home/.cargo/env", "rust\n");
    lab.write("home/.cargo/credentials.toml", "secret\n");
    lab.write("home/.nvm/alias/default", "node\n");
    let shims = [
        lab.write(
            "home/.cargo/bin/rust-shim",
            shim(".cargo/env", ".cache/rust"),
        ),
        lab.write(
            "home/.nvm/bin/node-shim",
            shim(".nvm/alias/default", ".npm/_cacache"),
        ),
    ];
    shims
        .iter()
        .for_each(|shim| lab.add_to_path(shim.parent().unwrap()));
    let listing = || {
        lab.sh("cd; find .cargo .nvm .cache .npm -type f -exec md5sum {} + 2>&1")
            .run()
            .stdout
    };
    let (before, home) = (listing(), lab.home());
    let build = format!(
        "{CHECKS} rust-shim && node-shim && cannot 'cat {home:?}/.cargo/credentials.toml' && cannot 'echo x > ~/.nvm/alias/default'"
    );

    let first = lab
        .attempt("", &build)
        .run()
        .ok()
        .prints("rust\nrust\n1\nnode\nnode\n1\n");
    assert!(first.record()["branch"].is_null());
    let through_sudo = r#"sudo PATH="$PATH" HOME="$HOME" AMS_STATE_DIR="$AMS_STATE_DIR" env PATH="$PATH" ams run -- sh -c "$0""#;
    lab.sh(through_sudo)
        .arg(&build)
        .run()
        .ok()
        .prints("rust\nrust\n2\nnode\nnode\n2\n");
    assert_eq!(listing(), before);
}

#[test]
fn links_into_dotfiles_are_read_and_never_written() {
    in_every_setting(|lab, _| {
        lab.repo();
        let config = lab.write(
            "home/dotfiles/gitconfig",
            "[user]\nname = Dot Files\nemail = dot@example.com\n",
        );
        let entry = lab.write("home/dotfiles/tool.conf", "setting\n");
        let _ = fs::remove_file(lab.path("home/.gitconfig"));
        for (link, target) in [
            (".gitconfig", "dotfiles/gitconfig"),
            (".tool.conf", "dotfiles/tool.conf"),
            (".bashrc", "gone"),
        ] {
            symlink(target, lab.home().join(link)).unwrap();
        }
        lab.policy("files: {read: [~/.tool.conf, ~/.bashrc]}");
        let script = format!(
            "{CHECKS} cat ~/.tool.conf {:?}; cannot 'echo x >> ~/.tool.conf'; echo x 2> /dev/null >> {config:?}
            echo x > new && git add new && git commit -qm new && git log -1 --format=%an",
            lab.path("home/.tool.conf")
        );
        lab.attempt("", &script)
            .run()
            .ok()
            .prints("setting\nsetting\nDot Files\n");
        assert_eq!(lab.read(entry), "setting\n");
        assert!(lab.read(config).ends_with("example.com\n"));
    });
}

#[test]
fn a_link_in_a_repositorys_own_path_entry_opens_nothing() {
    let lab = Lab::new();
    let key = lab.write("home/.ssh/id_test", "private");
    let bin = lab.mkdir("work/node_modules/.bin");
    symlink(&key, bin.join("tool")).unwrap();
    symlink(key.parent().unwrap(), lab.path("work/bin")).unwrap();
    lab.add_to_path(bin);
    lab.add_to_path(lab.path("work/bin"));
    lab.attempt(
        "",
        &format!("{CHECKS} can 'ls node_modules'; cannot 'cat {key:?}'"),
    )
    .run()
    .ok();
}

#[test]
fn a_listed_path_is_not_followed_through_a_link_that_an_attempt_could_make() {
    let lab = Lab::new();
    let key = lab.write("home/.ssh/id_test", "private");
    let (bin, link) = (lab.mkdir("home/.local/bin"), lab.path("work/data"));
    for at in [&link, &bin.join("tool"), &lab.path("work/ca.pem")] {
        symlink(&key, at).unwrap();
    }
    lab.add_to_path(&bin);
    lab.policy(&format!("files: {{read: [{link:?}], write: [{bin:?}]}}"));
    let run = lab.attempt(
        "",
        &format!("{CHECKS} can 'touch {bin:?}/x'; cannot 'cat {key:?}'"),
    );
    run.env("SSL_CERT_FILE", lab.path("work/ca.pem"))
        .run()
        .ok()
        .says("List its target");
}

#[test]
fn grants_beside_and_beneath_a_cache_appear_in_the_scratch_home() {
    let lab = Lab::new();
    lab.write("home/.m2/settings.xml", "maven\n");
    lab.write("home/.cache/models/small", "model\n");
    lab.policy("files: {read: [~/.m2, ~/.cache/models]}");
    let script =
        "cat ~/.m2/settings.xml ~/.cache/models/small && touch ~/.m2/repository/x ~/.cache/x";
    lab.attempt("", script).run().ok().prints("maven\nmodel\n");
    assert!(!lab.path("home/.m2/repository").exists() && !lab.path("home/.cache/x").exists());
}

#[test]
fn a_home_or_a_checkout_in_opt_is_no_part_of_the_system() {
    let lab = Lab::new();
    let script = r#"mount -t tmpfs none /opt && mkdir -p /opt/ci /opt/app /opt/tool && cd /opt/app
        echo secret | tee /opt/ci/.netrc > .env; echo tool > /opt/tool/file
        git init -q && git commit -q --allow-empty -m start
        HOME=/opt/ci ams run -- sh -c 'cat /opt/tool/file /opt/ci/.netrc /opt/app/.env'"#;
    lab.cmd("unshare")
        .args(["-m", "sh", "-c", script])
        .run()
        .fails()
        .prints("tool")
        .never("secret");
}
