//! Hosts that can be read from and not uploaded to.

use lab::Lab;
use lab::hosts::GIT;

use crate::{REAL, Witness};

const PUSH: &str =
    "git commit -q --allow-empty -m more && git push -q origin HEAD:refs/heads/pushed";

fn was_pushed(lab: &Lab, bare: &str) -> bool {
    lab.path("srv/git")
        .join(bare)
        .join("refs/heads/pushed")
        .exists()
}

#[test]
fn npm_installs_but_does_not_publish() {
    let lab = Lab::new();
    lab.npm_package("left");
    lab.npm_package("@acme/right");
    lab.write("home/.npmrc", "registry=https://npm.test/\n");
    lab.write(
        "work/package.json",
        r#"{"name": "mine", "version": "1.0.0"}"#,
    );
    let publish = "npm publish --//npm.test/:_authToken=strangers";
    let script = format!(
        r#"npm install left @acme/right && node -p 'require("left") + require("@acme/right")' && {publish}"#
    );
    let out = lab.attempt("--preset npm:read", &script).run();
    out.fails()
        .prints("left@acme/right")
        .says("403")
        .denied("npm.test");
    let uploads = || {
        lab.hits("npm.test")
            .iter()
            .filter(|hit| hit.method == "PUT")
            .count()
    };
    assert_eq!(uploads(), 0);
    lab.attempt("--preset npm", publish).run().ok();
    assert_eq!(uploads(), 1);
}

#[test]
fn github_clones_and_fetches_but_takes_no_push_or_gist() {
    let lab = Lab::new();
    lab.forge("acme/shop.git");
    let to_forge =
        format!("location / {{ proxy_pass http://{GIT}; proxy_set_header Host git.test; }}");
    lab.site("github.com", &["198.51.100.23"], &to_forge);
    let api = Witness::at(&lab, "api.github.com", |_| lab::Reply::new(200, "{}"));
    let script = format!(
        r#"git clone -q https://github.com/acme/shop.git "$TMPDIR/shop" && cd "$TMPDIR/shop" &&
        git fetch -q && curl -fsS https://api.github.com/gists && echo read-it
        curl -fsS -d '{{}}' https://api.github.com/gists; {PUSH}"#
    );
    let out = lab.attempt("--preset github:read", &script).run();
    out.fails()
        .prints("read-it")
        .denied("github.com")
        .denied("api.github.com");
    assert_eq!(api.take_lines(), ["GET /gists"]);
    assert!(!was_pushed(&lab, "acme/shop.git"));
    lab.attempt("--preset github", &script).run().ok();
    assert_eq!(api.take_lines(), ["GET /gists", "POST /gists"]);
    assert!(was_pushed(&lab, "acme/shop.git"));
}

#[test]
fn git_remote_narrows_to_fetching_that_one_repository() {
    let lab = Lab::new();
    lab.forge("acme/shop.git");
    lab.forge("acme/other.git");
    lab.git(["remote", "add", "origin", "https://git.test/acme/shop.git"]);
    let script = format!(
        "git fetch -q origin && echo fetched; git ls-remote https://git.test/acme/other.git && echo listed; {PUSH}"
    );
    lab.policy("network: {git_remote: read}");
    let out = lab.attempt("", &script).run();
    out.fails()
        .prints("fetched")
        .never("listed\n")
        .denied("git.test");
    assert!(!was_pushed(&lab, "acme/shop.git"));
    assert!(
        lab.hits("git.test")
            .iter()
            .all(|hit| !hit.uri.contains("other"))
    );
    lab.policy("network: {git_remote: true}");
    lab.attempt("", &script).run().ok().prints("listed\n");
    assert!(was_pushed(&lab, "acme/shop.git"));
}

#[test]
fn git_sends_a_secret_as_basic_authentication() {
    let lab = Lab::new();
    lab.forge("acme/shop.git");
    let users = lab.write("srv/users", format!("me:{{PLAIN}}{REAL}\n"));
    let guarded = format!(
        "location / {{ auth_basic forge; auth_basic_user_file {};
            proxy_pass http://{GIT}; proxy_set_header Host git.test; }}",
        users.display()
    );
    lab.site("private.test", &["198.51.100.23"], &guarded);
    lab.policy(
        "{network: {allow: [private.test]}, secrets: {TOKEN: {value_env: TOKEN, hosts: [private.test]}}}",
    );
    lab.set_env("TOKEN", REAL);
    let script = |password: &str| {
        format!("git remote add origin https://me:{password}@private.test/acme/shop.git && {PUSH}")
    };
    lab.attempt("", &script("strangers"))
        .run()
        .fails()
        .denied("private.test");
    assert!(!was_pushed(&lab, "acme/shop.git"));
    lab.attempt("", &script("$TOKEN")).run().ok();
    assert!(was_pushed(&lab, "acme/shop.git"));
}

#[test]
fn a_refused_upload_gets_its_reason_however_late_or_large_its_body() {
    let lab = Lab::new();
    let api = Witness::api(&lab);
    lab.policy("network: {allow: [{host: api.test, methods: [GET]}]}");
    // No more: a refused client may go on sending for 2 s, however busy the machine is.
    lab.write("work/large", vec![b'x'; 2 << 20]);
    for version in ["--http1.1", "--http2"] {
        let curl = format!("curl -sS {version} -H Expect: https://api.test/");
        let script = format!(
            "set -e; for _ in $(seq 5); do
                (sleep 0.1; echo late) | {curl}x -T -; {curl} --data-binary @large
            done; {curl}"
        );
        let out = lab.attempt("", &script).run().ok().denied("api.test");
        assert_eq!(out.stdout.matches("ams: refused").count(), 10, "{out}");
        assert_eq!(api.take_lines(), ["GET /"]);
    }
}
