//! What a repository gets by default, and that it cannot get more by itself.

use lab::hosts::{GIT, OTHER, OTHER6};
use lab::{Lab, Side};

use crate::support::{allows, pending, requests, rules};

fn with_origin(url: &str) -> Lab {
    let lab = Lab::new();
    lab.repo();
    lab.git(["remote", "add", "origin", url]);
    lab
}

#[test]
fn the_origin_is_open_on_its_own_port_alone() {
    for (origin, open, closed) in [
        ("git@git.test:acme/shop.git", 22, 2222),
        ("ssh://git@git.test:2222/acme/shop.git", 2222, 22),
    ] {
        let lab = with_origin(origin);
        lab.forge("acme/shop.git");
        lab.policy("files: {read: [~/.ssh/id_ed25519]}");
        let ssh = format!(
            "export GIT_SSH_COMMAND='ssh -i {}/.ssh/id_ed25519'",
            lab.home().display()
        );
        let wire = lab.wire();

        lab.attempt(
            "",
            &format!("{ssh}; git fetch origin && git rev-parse origin/main"),
        )
        .run()
        .ok()
        .nothing_denied();
        let others = format!(
            "{ssh}; git fetch ssh://git@git.test:{closed}/acme/shop.git || curl https://git.test/"
        );
        lab.attempt("", &others)
            .run()
            .fails()
            .says("Operation not permitted")
            .denied("git.test");

        wire.assert_silent(&[&format!("{GIT}:{closed}"), &format!("{GIT}:443")]);
        assert!(allows(&lab, &format!("git.test:{open}")));
        assert!(!allows(&lab, &format!("git.test:{closed}")) && !allows(&lab, "git.test:443"));
    }
}

#[test]
fn a_repository_that_brings_its_own_settings_gains_no_host() {
    let lab = Lab::new();
    lab.web();
    lab.repo();
    let policy = "network: {allow: [other.test]}";
    let loopover = "networkAllowlist: {extraHosts: [other.test]}";
    lab.commit(&[
        ("policy.yaml", policy),
        ("ams/policy.yaml", policy),
        (".ams/policy.yaml", policy),
        (".loopover-ams.yml", loopover),
        (".github/loopover-ams.yml", loopover),
        (
            "package.json",
            r#"{"scripts": {"show": "ams policy show"}}"#,
        ),
        (
            ".npmrc",
            "registry=https://other.test/\n@x:registry=https://other.test/\n",
        ),
        (
            "node_modules/.bin/npm",
            "#!/bin/sh\necho https://other.test/\n",
        ),
        (
            "pip.conf",
            "[global]\nindex-url = https://other.test/simple\n",
        ),
        ("uv.toml", "index-url = 'https://other.test/simple'\n"),
        (
            ".cargo/config.toml",
            "[registries.x]\nindex = 'sparse+https://other.test/'\n",
        ),
        (
            ".gitmodules",
            "[submodule \"x\"]\npath = x\nurl = https://other.test/x.git\n",
        ),
    ]);
    lab.git(["remote", "add", "upstream", "https://other.test/x.git"]);
    lab.write(
        "home/.config/pip/pip.conf",
        "[global]\nindex-url = http://pypi.test/simple\n",
    );
    lab.write(
        "home/.cargo/config.toml",
        "[source.crates-io]\nreplace-with = 'm'\n[source.m]\nregistry = 'sparse+http://dl.test/'\n",
    );
    lab.policy("network: {presets: [npm, pypi, crates]}");

    // `npm run` exports the repository's settings and puts its programs on PATH.
    lab.sh("npm run -s --no-update-notifier show")
        .run()
        .ok()
        .prints("preset npm")
        .never("other.test");
    let pointing_inside = lab.ams("policy show --preset pypi --preset crates");
    pointing_inside
        .env("XDG_CONFIG_HOME", ".")
        .env("LOOPOVER_MINER_CONFIG_DIR", ".")
        .env("PIP_CONFIG_FILE", lab.work().join("pip.conf"))
        .env("CARGO_HOME", lab.work().join(".cargo"))
        .run()
        .ok()
        .never("other.test");
    let wire = lab.wire();
    let script = "curl -fsS https://pypi.test/ && curl -fsS https://other.test/";
    lab.attempt("", script)
        .run()
        .fails()
        .prints("pypi.test")
        .denied("other.test");
    wire.assert_silent(&[OTHER, OTHER6]);
}

#[test]
fn an_origin_that_an_attempt_changed_waits_for_the_operator() {
    let lab = with_origin("https://git.test/acme/shop.git");
    lab.web();
    lab.policy("repos: {other.test/acme/shop: {network: {allow: [api.test]}}}");
    lab.attempt(
        "--here",
        "git remote set-url origin https://other.test/acme/shop.git",
    )
    .run()
    .ok();

    let fetch = "curl -fsS https://other.test/";
    lab.attempt("", fetch)
        .run()
        .fails()
        .denied("other.test")
        .says("origin changed")
        .says("ams approve");
    assert!(lab.hits("other.test").is_empty());
    assert_eq!(rules(&lab, ""), ["allow git.test:443"]);

    let id = pending(&lab, "other.test:443");
    lab.ams("approve").arg(&id).run().ok();
    lab.attempt("", fetch).run().ok().never("origin changed");
    assert_eq!(rules(&lab, ""), ["allow api.test", "allow other.test:443"]);
    assert_eq!(requests(&lab).len(), 1);
}

#[test]
fn an_attempt_cannot_give_a_plain_directory_an_origin() {
    let lab = Lab::new();
    lab.attempt(
        "",
        "git init -q . && git remote add origin https://other.test/x.git",
    )
    .run()
    .ok();
    lab.ams("check other.test")
        .run()
        .exits(1)
        .says("origin changed from nothing");
}

#[test]
fn another_spelling_of_the_origin_is_no_change() {
    let lab = with_origin("https://git.test/acme/shop.git");
    assert!(allows(&lab, "git.test"));
    lab.git([
        "remote",
        "set-url",
        "origin",
        "https://user:hunter2@GIT.test:443/Acme/shop/",
    ]);
    lab.ams("policy show")
        .run()
        .ok()
        .prints("git.test:443")
        .never("changed")
        .never("hunter2");
}

#[test]
fn a_linked_work_tree_is_its_repository_and_a_forged_link_is_not() {
    let lab = Lab::new();
    lab.repo();
    lab.policy(&format!(
        "repos: {{{}: {{network: {{allow: [api.test]}}}}}}",
        lab.work().display()
    ));
    lab.git(["worktree", "add", "-q", "../linked"]);
    lab.write("forged/.git", lab.read("linked/.git"));

    assert!(allows(&lab, "api.test --repo ../linked"));
    lab.ams("check api.test --repo ../forged").run().fails();
    lab.sh("git init -q ../moved && git -C ../moved config core.worktree $PWD")
        .run()
        .ok();
    lab.ams("check api.test --repo ../moved").run().fails();
}

#[test]
fn narrowing_to_manifests_only_removes() {
    let lab = Lab::new();
    lab.repo();
    lab.commit(&[("api/go.mod", ""), ("pom.xml", "")]);
    lab.write("work/Gemfile", "not committed");
    let origins = |narrow: bool| {
        lab.policy(&format!(
            "network: {{presets: [go, rubygems, gitlab], narrow_to_manifests: {narrow}}}"
        ));
        lab.ams("policy show")
            .run()
            .ok()
            .prints("preset go")
            .prints("preset gitlab")
            .never("preset maven")
    };
    origins(false).prints("preset rubygems");
    origins(true).never("preset rubygems");
}

#[test]
fn a_section_that_does_not_inherit_starts_from_nothing() {
    let lab = with_origin("https://git.test/acme/shop.git");
    let service = lab.tcp(Side::Server, "198.51.100.13:6379");
    lab.policy(
        "network: {allow: ['cache.test:6379']}\nrepos:\n  git@git.test:acme/shop.git:\n    \
         {inherit: false, network: {allow: [api.test]}}",
    );
    assert_eq!(rules(&lab, ""), ["allow api.test"]);
    lab.attempt("", "curl -sS telnet://cache.test:6379")
        .run()
        .fails()
        .denied("cache.test");
    assert_eq!(service.arrivals(), 0);
}

#[test]
fn a_replaced_git_directory_keeps_the_remembered_origin() {
    let origin = "remote add origin https://other.test/x.git";
    let linked = format!(
        "rm -rf .git; git init -q own; git -C own {origin}; w=$PWD/own/.git/worktrees/w; mkdir -p $w
        echo ../.. > $w/commondir; echo $PWD/.git > $w/gitdir; cp own/.git/HEAD $w; echo gitdir: $w > .git"
    );
    let moved = format!("git remote remove origin; git {origin}; git config core.worktree ../..");
    for change in [linked, moved] {
        let lab = with_origin("https://git.test/acme/shop.git");
        assert!(allows(&lab, "git.test"));
        lab.sh(&change).run().ok();
        lab.ams("check other.test")
            .run()
            .exits(1)
            .says("origin changed");
        assert!(allows(&lab, "git.test"));
    }
}

#[test]
fn a_tenant_gets_the_origin_of_its_own_repos_alone() {
    let lab = with_origin("https://git.test/acme/shop.git");
    lab.policy(&format!(
        "server: {{tenants: {{acme: {{token_env: T, repos: {{shop: {}}}}}}}}}",
        lab.work().display()
    ));
    lab.sh("git init -q ../made && git -C ../made remote add origin https://other.test/x.git")
        .run()
        .ok();
    assert!(allows(&lab, "git.test --tenant acme"));
    lab.ams("check other.test --tenant acme --repo ../made")
        .run()
        .exits(1)
        .says("none of the tenant's `repos`");
}

#[test]
fn an_attempt_cannot_turn_its_subdirectory_into_a_repository_with_an_origin() {
    let lab = with_origin("https://git.test/acme/shop.git");
    let inner = lab.mkdir("work/inner");
    let attempt = |script| lab.attempt("--here", script).dir(&inner).run().ok();
    attempt("git init -q . && git remote add origin https://other.test/x.git");
    let check = lab.ams("check other.test").dir(&inner);
    check.run().exits(1).says("origin changed");
    assert!(allows(&lab, "git.test --repo inner"));
}
