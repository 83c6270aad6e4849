//! Real clients, with no set-up of their own, against allowed hosts and others.

use lab::hosts::{API, API6, GIT, GIT6, OTHER, OTHER6, SITES};
use lab::{CA_BUNDLE, Lab};

use crate::support::python;

/// Runs `check` once with the sites on IPv4 alone and once on IPv6 alone.
fn on_each_family(lab: &Lab, names: &[&str], check: impl Fn()) {
    for family in 0..2 {
        for (name, addresses) in SITES.iter().filter(|(name, _)| names.contains(name)) {
            lab.name(name, &addresses[family..=family]);
        }
        check();
        for name in names {
            let last = lab.hits(name).pop().expect("a request");
            assert_eq!(last.address.is_ipv6(), family == 1, "{last:?}");
        }
    }
}

#[test]
fn a_client_with_its_own_trust_store_and_no_proxy_support() {
    let lab = Lab::new();
    lab.web();
    lab.sh(&format!("cp {CA_BUNDLE} own.pem")).run().ok();
    let wire = lab.wire();
    let fetch = "curl -sS --noproxy '*' --cacert own.pem --capath /nonexistent -w '%{certs}'";
    let served = lab
        .attempt("--allow api.test", &format!("{fetch} https://api.test"))
        .run();
    let served = served.ok().prints("api.test\n").nothing_denied();
    let own_certificate = lab.read("srv/tls/api.test.crt");
    served.prints(own_certificate.lines().nth(4).unwrap());

    let other = lab.attempt("--allow api.test", &format!("{fetch} https://other.test"));
    other.run().exits(6).denied("other.test");
    let script = r#"
        same(ask("other.test"), (NXDOMAIN, 0))
        import os
        same([name for name in os.environ if "proxy" in name.lower()], [])"#;
    python(&lab, "--allow api.test", script).run().ok();
    assert!(!lab.was_queried("other.test"));
    wire.assert_silent(&[OTHER, OTHER6]);
}

#[test]
fn kernel_curl_reaches_the_allowed_host_alone_on_both_families() {
    let lab = Lab::new();
    lab.web();
    let wire = lab.wire();
    let script = format!(
        "curl -4sS http://api.test https://api.test && curl -6sS http://api.test https://api.test || exit
         curl -s -w '%{{exitcode}} ' https://other.test https://{OTHER} 'http://[{OTHER6}]' \
            http://api.test:8080 'http://[::ffff:{OTHER}]'"
    );
    let run = lab.attempt("--allow api.test", &script).run();
    assert_eq!(run.stdout, "api.test\n".repeat(4) + "6 7 7 7 7 ", "{run}");
    run.denied("other.test").denied(OTHER).denied(OTHER6);
    assert_eq!(lab.hits("api.test").len(), 4);
    wire.assert_silent(&[
        OTHER,
        OTHER6,
        &format!("{API}:8080"),
        &format!("[{API6}]:8080"),
    ]);
    lab.assert_clean();
}

#[test]
fn git_clones_and_pushes_over_https_and_ssh() {
    let lab = Lab::new();
    let bare = lab.forge("acme/shop.git");
    lab.policy("files: {read: [~/.ssh/id_ed25519]}");
    let attempt = |rule: &str, url: &str| {
        let script = format!(
            "cd $TMPDIR && git clone -q {url}acme/shop.git && cd shop && cat README.md &&
             git push -q origin HEAD:refs/heads/$AMS_ATTEMPT_ID"
        );
        lab.attempt(&format!("--allow {rule}"), &script).run()
    };
    on_each_family(&lab, &["git.test"], || {
        for (rule, url) in [
            ("git.test", "https://git.test/"),
            ("git.test:22", "git@git.test:"),
        ] {
            let id = attempt(rule, url)
                .ok()
                .prints("hello")
                .nothing_denied()
                .id();
            assert!(bare.join("refs/heads").join(id).exists());
            let wire = lab.wire();
            attempt("git.test:2222", url).fails().denied("git.test");
            assert_eq!(wire.connections_to(GIT) + wire.connections_to(GIT6), 0);
        }
    });
}

#[test]
fn npm_installs_from_an_allowed_registry_alone() {
    let lab = Lab::new();
    lab.npm_package("left");
    let install =
        "cd $TMPDIR && npm install --no-audit --no-update-notifier --fetch-retries 0 --registry";
    on_each_family(&lab, &["npm.test"], || {
        let script = format!(
            "{install} https://npm.test left --prefer-online && node -p 'require(\"left\")'"
        );
        lab.attempt("--allow npm.test", &script)
            .run()
            .ok()
            .prints("left\n")
            .nothing_denied();
    });
    let wire = lab.wire();
    let refused = lab.attempt(
        "--allow npm.test",
        &format!("{install} https://other.test left"),
    );
    refused.run().fails().says("ENOTFOUND").denied("other.test");
    wire.assert_silent(&[OTHER, OTHER6]);
}

#[test]
fn pip_installs_from_an_allowed_index_alone() {
    let lab = Lab::new();
    lab.python_package("right");
    let script = "cd $TMPDIR && python3 -m pip install -q --retries 0 --no-cache-dir --disable-pip-version-check \
        --target . --index-url https://pypi.test/simple/ right && python3 -c 'import right; print(right.NAME)'";
    on_each_family(&lab, &["pypi.test", "files.pypi.test"], || {
        let attempt = lab.attempt("--allow pypi.test --allow files.pypi.test", script);
        attempt.run().ok().prints("right").nothing_denied();
    });
    let downloads = lab.hits("files.pypi.test").len();
    lab.attempt("--allow pypi.test", script)
        .run()
        .fails()
        .denied("files.pypi.test");
    assert_eq!(lab.hits("files.pypi.test").len(), downloads);
}

#[test]
fn node_fetches_from_the_allowed_host_alone() {
    let lab = Lab::new();
    lab.web();
    let wire = lab.wire();
    let script = format!(
        r#"for (const host of ["api.test", "other.test", "{OTHER}", "[{OTHER6}]"])
            console.log(await fetch(`https://${{host}}`).then(reply => reply.text(), error => error.cause.code))"#
    );
    on_each_family(&lab, &["api.test"], || {
        let node = lab
            .attempt("--allow api.test", "node --input-type=module")
            .stdin(&*script);
        node.run()
            .ok()
            .prints("api.test\n\nENOTFOUND\nEPERM\nEPERM\n");
    });
    wire.assert_silent(&[OTHER, OTHER6]);
}

#[test]
fn the_caller_and_a_second_attempt_keep_their_own_networks() {
    let lab = Lab::as_user();
    lab.web();
    let script = |own: &str, foreign: &str| {
        format!(
            "curl -sS https://{own} && read _ && ! curl -s http://{foreign} && curl -sS https://{own}"
        )
    };
    let first = lab
        .attempt("--allow api.test", &script("api.test", OTHER))
        .spawn();
    let second = lab
        .attempt("--allow other.test", &script("other.test", API))
        .spawn();
    first.wait_for_stdout("api.test");
    second.wait_for_stdout("other.test");
    lab.sh("curl -sS https://dl.test http://other.test")
        .run()
        .ok()
        .prints("dl.test\nother.test\n");
    for (mut attempt, foreign) in [(first, OTHER), (second, API)] {
        attempt.send("\n");
        let record = attempt.wait().ok().denied(foreign).record();
        assert_eq!(record["denied"].as_array().unwrap().len(), 1, "{record}");
    }
    lab.sh("curl -sS https://dl.test").run().ok();
    lab.assert_clean();
}
