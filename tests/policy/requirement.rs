//! The three things that a policy is for.

use lab::Lab;
use lab::hosts::{OTHER, OTHER6};

const POLICY: &str = "
network:
  allow: [api.test]
repos:
  git.test/acme/shop:
    network: {allow: [other.test]}
";

#[test]
fn a_disallowed_request_is_blocked() {
    let lab = Lab::new();
    lab.web();
    lab.policy(POLICY);
    let wire = lab.wire();

    let attempt = lab.attempt("", "curl -fsS https://other.test/").run();

    attempt
        .fails()
        .denied("other.test")
        .says("--allow other.test")
        .says("ams request");
    wire.assert_silent(&[OTHER, OTHER6]);
    assert!(!lab.was_queried("other.test"));
}

#[test]
fn an_allowlisted_request_succeeds() {
    let lab = Lab::new();
    lab.web();
    lab.policy(POLICY);

    let attempt = lab.attempt("", "curl -fsS https://api.test/").run();

    attempt.ok().prints("api.test").nothing_denied();
}

#[test]
fn a_repositorys_addition_takes_effect_for_that_repository_alone() {
    let lab = Lab::new();
    lab.web();
    lab.policy(POLICY);
    for name in ["shop", "blog"] {
        let script = "git init -q $0 && cd $0 && git commit -q --allow-empty -m start \
                      && git remote add origin git@git.test:acme/$0.git";
        lab.sh(script).arg(name).run().ok();
    }
    let both = "curl -fsS https://api.test/ && curl -fsS https://other.test/";

    lab.attempt("--repo blog", both)
        .run()
        .fails()
        .prints("api.test")
        .denied("other.test");
    assert!(lab.hits("other.test").is_empty());
    lab.attempt("--repo shop", both)
        .run()
        .ok()
        .prints("api.test\nother.test");
}
