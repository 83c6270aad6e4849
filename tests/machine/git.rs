//! git behaves as it does outside, less credentials and signing.

use lab::hosts::GIT;

use crate::{as_outside, changed, inside, lab, outside};

#[test]
fn ignore_files_hooks_aliases_includes_and_remote_heads_are_the_callers() {
    let lab = lab();
    lab.write("home/.config/git/ignore", "*.swp\n");
    lab.write(
        "home/hooks/pre-commit",
        "#!/bin/sh\n. \"$(dirname \"$0\")/lib/say\"; ! git diff --cached | grep -q FIXME\n",
    );
    lab.write("home/hooks/lib/say", "echo checked\n");
    lab.write("home/work.inc", "[user]\n\temail = work@example.com\n");
    outside(&lab, "git clone -q --bare . ../origin.git; git remote add origin ../origin.git; git fetch -q; git remote set-head origin main
        git config --global alias.last 'log -1 --format=%ae'; git config --global core.hooksPath '~/hooks'
        git config --global includeIf.gitdir:~/src/.path ~/work.inc; git config pull.rebase true");
    let script = "git symbolic-ref refs/remotes/origin/HEAD; git config pull.rebase
        touch a.swp; echo FIXME > a; git add -A; git commit -qm a 2>&1 || echo refused
        echo done > a; git commit -qam a 2>&1; git last; git show --name-only --format=; git reset -q --hard HEAD~";
    let expected = "refs/remotes/origin/main\ntrue\nchecked\nrefused\nchecked\nwork@example.com\na";
    for options in ["", "--here"] {
        as_outside(&lab, options, script, expected);
    }
    lab.write("home/ignored", "*.tmp\n");
    lab.git(["config", "--global", "core.excludesFile", "~/ignored"]);
    as_outside(
        &lab,
        "",
        "rm -f a.swp; touch b.tmp b.swp; git status --short",
        "?? b.swp",
    );
}

#[test]
fn the_repositorys_own_hooks_run_inside_and_confined() {
    let lab = lab();
    lab.commit(&[("scripts/check", "#!/bin/sh\necho linked >&2; touch ~/ran\n")]);
    lab.write("work/.git/hooks/commit-msg", "#!/bin/sh\necho copied >&2\n");
    outside(&lab, "ln -s ../../scripts/check .git/hooks/pre-commit");
    let commit = "git commit -q --allow-empty -m a 2>&1";
    inside(&lab, "", commit).prints("linked\ncopied");
    assert!(!lab.path("home/ran").exists());
    // As husky has them.
    lab.write(
        "work/.husky/_/pre-commit",
        "#!/bin/sh\necho installed >&2\n",
    );
    lab.write("work/.husky/_/.gitignore", "*\n");
    lab.git(["config", "core.hooksPath", ".husky/_"]);
    let run = inside(&lab, "", &format!("touch new; git add -A; {commit}")).prints("installed");
    assert_eq!(changed(&lab, &run), "new");
    let shared = lab.write("home/shared/pre-commit", "#!/bin/sh\necho shared >&2\n");
    lab.write("home/shared/notes", "decoy");
    lab.git([
        "config",
        "core.hooksPath",
        shared.parent().unwrap().to_str().unwrap(),
    ]);
    for options in ["", "--here"] {
        as_outside(&lab, options, commit, "shared");
        inside(&lab, options, "no grep -r decoy ~");
    }
}

#[test]
fn nothing_is_signed_wherever_the_caller_asks_for_it() {
    let lab = lab();
    for scope in ["--global", "--local"] {
        outside(
            &lab,
            &format!(
                "git config {scope} commit.gpgSign true; git config {scope} tag.gpgSign true; git config {scope} gpg.program false"
            ),
        );
        lab.sh("git commit --allow-empty -m a").run().fails();
        for options in ["", "--here"] {
            inside(
                &lab,
                options,
                "git commit -q --allow-empty -m a; git tag -f -m a a",
            );
        }
    }
}

#[test]
fn a_secret_for_the_origins_host_makes_fetch_work_over_https_and_in_place_of_ssh() {
    for origin in ["https://git.test/shop.git", "git@git.test:shop.git"] {
        let lab = lab();
        lab.forge("shop.git");
        let users = lab.write("srv/users", "x-access-token:{PLAIN}real-0123456789-value\n");
        let guard = format!(
            "auth_basic git; auth_basic_user_file {}; {}",
            users.display(),
            lab.forge_locations()
        );
        lab.site("git.test", &[GIT], &guard);
        lab.git(["remote", "add", "origin", origin]);
        lab.attempt(
            "--allow git.test",
            "git ls-remote https://git.test/shop.git",
        )
        .run()
        .exits(128)
        .says("could not read Username");
        lab.policy("network: {allow: [git.test]}\nsecrets: {GIT_TOKEN: {value_command: echo real-0123456789-value, hosts: [git.test]}}");
        for options in ["", "--here"] {
            inside(
                &lab,
                options,
                "git fetch -q; git log --format=%s origin/main; cat ~/.gitconfig",
            )
            .prints("change")
            .never("real-0123");
        }
    }
}

#[test]
fn an_ssh_alias_opens_its_real_host_and_port() {
    let lab = lab();
    lab.forge("shop.git");
    lab.write("home/.ssh/config", "Host work\n  HostName git.test\n  Port 2222\n  User git\nHost private\n  HostName decoy.test\n");
    lab.git(["remote", "add", "origin", "work:shop.git"]);
    lab.policy("files: {read: [~/.ssh/id_ed25519]}");
    as_outside(
        &lab,
        "",
        "git fetch -q; git log --format=%s origin/main",
        "change",
    );
    inside(&lab, "", "cat ~/.ssh/config").never("decoy");
    lab.ams("check git.test:2222").run().ok();
    lab.ams("check git.test:22").run().exits(1);
}

#[test]
fn in_a_linked_worktree_refs_change_and_nothing_else_of_the_main_repository_does() {
    let lab = lab();
    outside(
        &lab,
        "git worktree add -q ../two; git branch old; git branch spared; git pack-refs --all",
    );
    outside(
        &lab,
        "cd ../two; git branch control; git pack-refs --all; git branch -q -D control",
    );
    let here = |script: &str| {
        lab.attempt("--here -q", &format!("set -e; {script}"))
            .dir("home/src/two")
    };
    let run = here("git commit -q --allow-empty -m two; git branch new; git branch -q -D new old")
        .run()
        .ok();
    assert_eq!(run.stderr, "");
    let branches =
        "git log -1 --format=%s two; git for-each-ref --format='%(refname:short)' | xargs";
    assert_eq!(outside(&lab, branches), "two\nmain spared two");

    // The user packs the refs and rewrites the config meanwhile.
    let attack = "echo ready; read go; git log -1 --format=%s; git branch late; git pack-refs --all; git config core.pager x; cd ../app/.git
        for attack in 'echo x >> config' 'touch hooks/pre-commit' 'touch commondir' 'echo x > worktrees/two/commondir' 'cat ../README.md'
        do if sh -c \"$attack\" 2> /dev/null; then echo could $attack; fi; done";
    let mut running = here(attack).spawn();
    running.wait_for_stdout("ready");
    outside(&lab, "git pack-refs --all; git config user.name Other");
    let config = lab.read("work/.git/config");
    running.send("go\n");
    assert_eq!(running.wait().ok().text(), "ready\ntwo");
    assert_eq!(lab.read("work/.git/config"), config);
    assert_eq!(outside(&lab, branches), "two\nlate main spared two");
}

#[test]
fn the_repositorys_own_config_brings_no_file_of_the_callers_and_runs_nothing_outside() {
    let lab = lab();
    lab.write("home/.my.cnf", "[client]\nword = decoy\n");
    lab.write("home/blog/post-draft.md", "decoy\n");
    lab.write("home/order", "README.md\n");
    lab.git(["config", "--global", "diff.orderFile", "~/order"]);
    inside(&lab, "--here", "git config include.path '~/.my.cnf'; git config core.hooksPath ~/blog; git config commit.template ~/blog/post-draft.md
        git config remote.a.url https://me:password@git.test/a; git config filter.f.clean 'touch ~/ran; cat'; echo '* filter=f' > .git/info/attributes");
    outside(&lab, "touch -d tomorrow README.md");
    for options in ["", "--here"] {
        let script = "git diff HEAD HEAD; GIT_EDITOR='echo a >' git commit -q --allow-empty; git config --list; grep -rs decoy ~ || true";
        inside(&lab, options, script)
            .never("decoy")
            .says("which commit.template names");
    }
    assert!(!lab.path("home/ran").exists());
}
