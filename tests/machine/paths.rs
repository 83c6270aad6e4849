//! The workspace at the checkout's path, the scratch home at the home's, and the scratch space.

use lab::Lab;

use crate::{as_outside, changed, inside, lab, outside};

const WHERE: &str =
    r#"pwd -P; echo "$HOME"; git rev-parse --show-toplevel; git log --format=%s; cat README.md"#;

#[test]
fn kernel_the_paths_are_the_callers_and_the_real_files_are_out_of_reach() {
    let lab = lab();
    lab.write("home/notes.txt", "mine");
    as_outside(
        &lab,
        "",
        &format!("{WHERE}; getent passwd $(id -u) | cut -d: -f6"),
        "home/src/app\n",
    );
    let run = inside(
        &lab,
        "",
        "no cat ~/notes.txt; echo theirs > ~/notes.txt; echo edited > ~/src/app/README.md",
    );
    assert_eq!(changed(&lab, &run), "README.md");
    assert_eq!(
        [lab.read("home/notes.txt"), lab.read("work/README.md")],
        ["mine", "hello\n"]
    );
}

#[test]
fn links_spaces_and_one_inside_the_other_all_work() {
    for (home, checkout, prepare) in [
        ("my home", "my home/my app", ""),
        ("link", "link/app", "mkdir disk; ln -s disk link"),
        ("h", "h/src/app", "mkdir disk h; ln -s ../disk h/src"),
        ("app/users/me", "app", ""),
        ("h", "h/.config/editor", ""),
    ] {
        let lab = Lab::as_user();
        let top = lab.mkdir("top");
        let identity = lab.read("home/.gitconfig");
        lab.sh(prepare).dir(&top).run().ok();
        lab.write(top.join(home).join(".gitconfig"), identity);
        lab.write(top.join(home).join(".ssh/id_rsa"), "decoy");
        lab.set_env("HOME", top.join(home).to_str().unwrap());
        lab.write(top.join(checkout).join("README.md"), "hello\n");
        let run = |script: &str| {
            let script = format!(r#"set -e; cd "{}"; {script}"#, top.join(checkout).display());
            lab.sh(&script)
                .env_remove("AMS_STATE_DIR")
                .env("SCRIPT", format!("pwd; {WHERE}"))
                .run()
                .ok()
                .text()
        };
        run("git init -q; git add README.md; git commit -qm first");
        assert_eq!(
            run(r#"ams run -- sh -ec "$SCRIPT""#),
            run(r#"sh -ec "$SCRIPT""#),
            "{checkout}"
        );
        let work = "test ! -e ~/.ssh/id_rsa; touch ~/scratch new; git add -A; git commit -qm new";
        let saved = run(&format!(
            "ams run --run-id r -- sh -ec '{work}'; git diff --name-only HEAD ams/r-a1"
        ));
        assert_eq!(saved, "new", "{checkout}");
    }
}

#[test]
fn a_repository_of_dotfiles_keeps_its_workspace_apart_from_the_home() {
    let lab = Lab::as_user();
    lab.write("home/.ssh/id_rsa", "decoy");
    let script = "git init -q; git add .gitconfig; git commit -qm first
        ams run --run-id r -- sh -ec 'test ! -e ~/.ssh/id_rsa; touch ~/scratch .vimrc'; git diff --name-only HEAD ams/r-a1";
    assert_eq!(lab.sh(script).dir("home").run().ok().text(), ".vimrc");
}

#[test]
fn the_user_edits_the_workspace_from_outside_with_a_working_git() {
    let lab = lab();
    let mut running = lab
        .attempt("--run-id r", "echo ready; read go; cat README.md")
        .spawn();
    running.wait_for_stdout("ready");
    let shown = lab.ams("show --json r").run().ok().json();
    let edit = lab.sh(
        "echo edited > draft && mv draft README.md && git commit -qam edit && git log --format=%s",
    );
    assert_eq!(
        edit.dir(shown["live"]["workspace"].as_str().unwrap())
            .run()
            .ok()
            .text(),
        "edit\nchange"
    );
    running.send("go\n");
    assert_eq!(
        changed(&lab, &running.wait().ok().prints("edited")),
        "README.md"
    );
}

#[test]
fn a_login_shell_keeps_the_callers_path() {
    let lab = lab();
    lab.write(
        "home/.cargo/bin/cargo",
        "#!/bin/sh\necho cargo of the home\n",
    );
    lab.write(
        "home/.profile",
        "PATH=~/.cargo/bin:$PATH\nexport TOKEN=decoy\n",
    );
    lab.add_to_path(lab.path("home/.cargo/bin"));
    as_outside(&lab, "", "bash -lc 'cargo -V'", "cargo of the home");
    inside(
        &lab,
        "",
        "for shell in sh bash zsh; do $shell -lc 'cargo -V; ams --version; env'; done",
    )
    .never("decoy");
}

#[test]
fn worktrees_beside_the_checkout_and_in_tmp_are_saved() {
    let lab = lab();
    let script = "for place in ../app-two /tmp/three; do git worktree add -q $place; echo $place > $place/work; done";
    let run = inside(&lab, "--run-id r", script).never("outside the workspace");
    for (name, text) in [("app-two", "../app-two"), ("three", "/tmp/three")] {
        assert_eq!(
            lab.git(["show", &format!("refs/ams/r-a1/worktrees/{name}:work")]),
            text,
            "{run}"
        );
    }
    assert!(!lab.path("home/src/app-two").exists());
}

#[test]
fn listed_paths_join_the_workspace_and_the_home_and_are_no_work() {
    let lab = lab();
    lab.commit(&[("data/README", "tracked\n")]);
    for file in [
        "work/data/big.csv",
        "work/notes [1].txt",
        "home/.config/tool/rc",
        "home/.cache/models/m",
    ] {
        lab.write(file, "listed\n");
    }
    let options = "--read data --read 'notes [1].txt' --read ~/.config --read ~/.cache/models"
        .replace('~', lab.home().to_str().unwrap());
    let script = "cat data/big.csv notes* ~/.config/tool/rc ~/.cache/models/m | uniq -c; no touch data/big.csv
        echo more >> data/README; touch ~/.cache/own; grep -q store ~/.config/pnpm/rc; git add -A; git commit -qm more";
    let run = inside(&lab, &options, script).prints("4 listed");
    assert_eq!(changed(&lab, &run), "data/README");
    let whole = format!("--read {}", lab.home().display());
    inside(&lab, &whole, "cat ~/.config/tool/rc; touch ~/scratch; no cat data/big.csv; no ls ~/.local/state/ams/ledger*").prints("listed");
}

#[test]
fn a_link_in_the_workspace_or_a_cache_leads_no_mount_into_the_real_files() {
    let lab = lab();
    let victim = lab.mkdir("home/victim");
    outside(
        &lab,
        "ln -s ~/victim data; git add data; git commit -qm link; rm data; mkdir -p data/inner; touch data/inner/file",
    );
    inside(&lab, "", "ln -s ~/victim ~/.cache/ms-playwright");
    lab.write("home/.cache/ms-playwright/chromium-1/chrome", "");
    inside(&lab, "--read data/inner", "no ls ~/victim");
    assert_eq!(victim.read_dir().unwrap().count(), 0);
}

#[test]
fn kernel_tmp_is_on_disk_unless_it_is_given_a_size() {
    let lab = lab();
    let disk = outside(&lab, "stat -fc %T ~");
    let sizes = "stat -fc %T /tmp /var/tmp; echo $(($(stat -fc '%b * %S' /dev/shm) >> 20)) $TMPDIR";
    assert_eq!(
        inside(&lab, "", sizes).text(),
        format!("{disk}\n{disk}\n1024 /tmp")
    );

    lab.policy("files: {read: [/tmp]}");
    inside(&lab, "", "no touch /tmp/file; mktemp");

    lab.policy("limits: {tmp_size: 8M}");
    let fill = "for place in /tmp /var/tmp; do head -c 3M /dev/zero > $place/file; done; ls /dev/shm; echo fits
        head -c 3M /dev/zero > /dev/shm/file";
    let run = lab.attempt("", fill).run().fails().says("No space left");
    assert_eq!(run.text(), "fits");
}

#[test]
fn what_is_written_beside_the_checkout_is_kept_and_named() {
    let lab = lab();
    lab.write("home/src/lib/x.js", "listed\n");
    for (options, run) in [("", "copy"), ("--here", "here")] {
        let script = "echo notes > ../report.md; git worktree add -q --detach ../two; echo edited > ../two/README.md";
        inside(
            &lab,
            &format!("--run-id {run} --read ../lib {options}"),
            script,
        )
        .says("report.md")
        .says("beside the checkout");
        let kept = lab.state().join(format!("artifacts/{run}/{run}-a1/beside"));
        assert_eq!(lab.read(kept.join("report.md")), "notes\n");
        assert_eq!(
            [
                kept.join("two/README.md").exists(),
                kept.join("lib").exists()
            ],
            [run == "here", false]
        );
    }
}

#[test]
fn the_states_directories_may_be_links_to_another_disk() {
    let lab = lab();
    lab.mkdir("disk");
    outside(
        &lab,
        r#"mkdir -p "$AMS_STATE_DIR"; cd "$AMS_STATE_DIR"
        for area in caches live workspaces pool; do mkdir ~/../disk/$area; ln -s ~/../disk/$area .; done"#,
    );
    for _ in 0..2 {
        assert_eq!(
            changed(
                &lab,
                &inside(&lab, "", "git log; touch ~/.npm/a /tmp/a work")
            ),
            "work"
        );
    }
}
