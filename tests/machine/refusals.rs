//! A file that an attempt lacks is explained, as a refused host is.

use lab::Lab;

use crate::{inside, lab};

fn lab_with_files() -> Lab {
    let lab = lab();
    lab.commit(&[(".gitignore", ".env\nnode_modules\n")]);
    for file in [
        "src/app/.env",
        "src/app/node_modules/a.js",
        "src/lib/x y.js",
        ".ssh/id_rsa",
        ".aws/config",
        ".cargo/bin/tool",
    ] {
        lab.write(lab.home().join(file), "text\n");
    }
    lab.write("home/.npmrc", "fund=false\n");
    lab.write("home/src/lib/deploy.sh", "API_TOKEN=0123456789\n");
    lab
}

#[test]
fn a_failed_command_is_told_which_path_is_hidden_and_the_advice_works() {
    let lab = lab_with_files();
    for (script, said, option) in [
        (
            "cat .env",
            ".env is left out, since git ignores it",
            "--read .env",
        ),
        (
            "cat '../lib/x y.js'",
            "../lib/x y.js is hidden",
            "--read '../lib/x y.js'",
        ),
        (
            "python3 -c 'open(\".env\")'",
            ".env is left out",
            "--read .env",
        ),
        (
            "node -e 'fs.readdirSync(\"../lib\")'",
            "../lib is hidden",
            "--read ../lib",
        ),
    ] {
        lab.attempt("", script)
            .run()
            .fails()
            .says(said)
            .says(&format!("`{option}`"));
        inside(&lab, option, script).never("hidden");
    }
    lab.attempt("--read ../lib", "touch ../lib/new")
        .run()
        .fails()
        .says("`--write ../lib`");
    inside(&lab, "--write ../lib", "touch ../lib/new");
    assert!(lab.path("home/src/lib/new").exists());
    lab.attempt("", "touch ~/.cargo/bin/tool")
        .run()
        .fails()
        .says("install that outside")
        .never("--write");
    lab.attempt("", "cat .env; true")
        .run()
        .ok()
        .never("left out");
    lab.attempt("", "cat nothing ../nothing")
        .run()
        .fails()
        .never("hidden")
        .never("left out");
    lab.ams("run --read ../nothing -- true")
        .run()
        .exits(125)
        .says("--read ../nothing: it takes a path that exists");
}

#[test]
fn no_key_is_ever_proposed() {
    let lab = lab_with_files();
    lab.sh("ln -s ~/.ssh/id_rsa ../lib/innocent.txt").run().ok();
    for path in [
        "~/.ssh/id_rsa",
        "~/.ssh",
        "~/.aws/config",
        "../lib/innocent.txt",
        "../lib/deploy.sh",
        "$AMS_ARTIFACTS/../output.log",
    ] {
        lab.attempt("", &format!("ls {path}"))
            .run()
            .fails()
            .says("is hidden")
            .never("--read");
    }
}

#[test]
fn check_says_what_an_attempt_finds() {
    let lab = lab_with_files();
    lab.write("work/draft.txt", "text\n");
    lab.mkdir("home/out");
    lab.policy("files: {write: [~/out]}");
    for (path, read, write, reason) in [
        ("README.md", true, true, "a copy of its own"),
        ("node_modules/a.js", true, true, "a copy of its own"),
        (".env", false, false, "git ignores it"),
        ("draft.txt", false, false, "not committed"),
        ("../lib/x y.js", false, false, "hidden"),
        ("../../.ssh/id_rsa", false, false, "credential"),
        ("../../.npmrc", true, true, "without credentials"),
        ("../../.cargo/bin/tool", true, false, "read-only"),
        ("../../out", true, true, "the policy lists it"),
        (
            "../../.local/state/ams/ledger.sqlite",
            false,
            false,
            "state",
        ),
        ("/etc/hosts", true, false, "read-only"),
    ] {
        let answer = lab
            .ams("check --json --file")
            .arg(path)
            .run()
            .exits(i32::from(!read))
            .json();
        assert_eq!(
            [&answer["read"], &answer["write"]],
            [read, write],
            "{answer}"
        );
        assert!(
            answer["reason"].as_str().unwrap().contains(reason),
            "{answer}"
        );
        let real = inside(
            &lab,
            "",
            &format!("for right in r w; do test -$right '{path}' && echo true || echo false; done"),
        );
        assert_eq!(real.text(), format!("{read}\n{write}"), "{path}");
    }
    lab.ams("check --file .env --read .env")
        .run()
        .ok()
        .prints("readable .env");
    lab.ams("check").run().exits(2);
}

#[test]
fn no_grant_is_proposed_through_a_link_in_the_repository() {
    let lab = lab_with_files();
    lab.sh("ln -s ../lib 'my lib'").run().ok();
    let remedy = |path| lab.ams("check --json --file").arg(path).run().json()["remedy"].clone();
    assert_eq!(remedy("../lib/x y.js"), "`--read '../lib/x y.js'` shows it");
    assert!(remedy("my lib/x y.js").is_null());
}

#[test]
fn uncommitted_edits_that_were_left_out_are_named() {
    let lab = lab_with_files();
    inside(&lab, "", "true").never("uncommitted");
    lab.write("work/README.md", "edited\n");
    lab.write("work/new/file", "");
    // A short run does without the line if git is slow.
    let line = "your uncommitted edits to README.md, new/ were left out: `--dirty` brings them";
    lab::wait_until(line, || inside(&lab, "", "true").stderr.contains(line));
    for options in ["--dirty", "--here", "--quiet"] {
        inside(&lab, options, "true").never("uncommitted");
    }
}

#[test]
fn a_status_that_never_ends_holds_up_no_run() {
    let lab = lab_with_files();
    lab.sh("mkdir d; mkfifo d/.gitignore").run().ok();
    inside(&lab, "", "true").says("succeeded");
    lab.assert_clean();
}
