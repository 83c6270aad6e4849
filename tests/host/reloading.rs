//! SIGHUP.

use lab::{Running, wait_until};

use crate::server::*;

/// Returns once the log has one more line with these `words`.
pub fn reload(server: &Running, words: &str) {
    let count = || server.stderr().matches(words).count();
    let before = count();
    server.signal(libc::SIGHUP);
    wait_until(words, || count() > before);
}

pub const RELOADED: &str = r#""reloaded""#;

#[test]
fn a_bad_policy_keeps_the_old_one_and_says_why() {
    let lab = lab_with(Extra {
        top: "env: {set: {WORD: old}}",
        ..Extra::default()
    });
    let (server, acme) = (start(&lab), acme(&lab));
    write_policy(
        &lab,
        Extra {
            top: "netwrok: {}",
            ..Extra::default()
        },
    );
    reload(&server, "not reloaded");
    server.wait_for_stderr("netwrok");
    assert_eq!(acme.output_of("echo $WORD"), "old\n");

    write_policy(
        &lab,
        Extra {
            top: "env: {set: {WORD: new}}",
            ..Extra::default()
        },
    );
    std::fs::write(lab.path("srv/beta-token"), ACME_TOKEN).unwrap();
    reload(&server, "the same token");
    beta(&lab).get("/runs").json(200);
    assert_eq!(acme.output_of("echo $WORD"), "new\n");
}

#[test]
fn tenants_come_and_go_and_the_certificate_is_renewed() {
    let lab = lab_with(Extra::default());
    let configure = |name: &str, tenant: &str| {
        lab.name(name, &[lab::hosts::CLIENT]);
        let (identity, token) = (
            lab.certificate(&[name]),
            lab.write(format!("srv/{tenant}"), tenant),
        );
        lab.policy(&format!("server: {{user: dev, tls_cert: {:?}, tls_key: {:?}, tenants: {{{tenant}: {{token_file: {token:?}}}}}}}", identity.certificate, identity.key));
    };
    let client = |name: &str, token| Client {
        url: format!("https://{name}:8443"),
        token,
        ..acme(&lab)
    };
    configure("one.test", "first");
    let server = ready(serve(
        &lab,
        &format!("--listen {}:8443", lab::hosts::CLIENT),
    ));
    client("one.test", "first").get("/runs").json(200);
    configure("two.test", "second");
    reload(&server, RELOADED);
    client("two.test", "second").get("/runs").json(200);
    client("two.test", "first")
        .get("/runs")
        .refused(401, "unauthorized");
}

#[test]
fn a_host_agent_alone_lives_on() {
    let lab = lab_with(Extra::default());
    let mut agent = start_agent(&lab);
    agent.signal(libc::SIGHUP);
    lab.attempt("", "true").run().ok();
    assert!(agent.is_alive());
}
