//! Behind a company proxy: a real squid, which alone can resolve the outside names.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lab::hosts::{API, GIT, OTHER};
use lab::{Lab, Page, Side, wait_until};

use crate::{DUMP_EVERYTHING, REAL, WITH_SECRET};

const SQUID: &str = "203.0.113.30:3128";
const PASSWORD: &str = "proxy-p@ssword";
const WITH_PASSWORD: &str = "http://me:proxy-p%40ssword@proxy.corp.test:3128";
const NEEDS_PASSWORD: &str = "
    auth_param basic program /bin/sh -c \"while read pair; do case $pair in 'me proxy-p'*ssword) echo OK;; *) echo ERR;; esac; done\"
    auth_param basic children 1
    acl known proxy_auth REQUIRED
    http_access deny !known";

/// Starts squid with its usual limits on tunnels, and takes the outside names out of the lab's DNS.
fn behind_squid(more: &str) -> Lab {
    let lab = Lab::new();
    lab.web();
    lab.name("api.test", &[]);
    lab.name("git.test", &[]);
    let hosts = format!("{API} api.test\n{OTHER} other.test\n{GIT} git.test\n");
    let config = format!(
        "http_port {SQUID}
        hosts_file {}
        visible_hostname proxy.corp.test
        pid_filename none
        pinger_enable off
        cache deny all
        cache_mem 0
        cache_log /dev/null
        logformat asked %rm %ru
        access_log stdio:/run/squid-asked.log asked
        {more}
        acl tunnelled port 443 22
        http_access deny CONNECT !tunnelled
        http_access allow all\n",
        lab.write("srv/squid.hosts", hosts).display(),
    );
    let config = lab.write("srv/squid.conf", config);
    let log = "install -m 666 /dev/null /run/squid-asked.log";
    lab.daemon(Side::Server, "sh").args(["-c", log]).run().ok();
    lab.daemon(Side::Server, "squid")
        .words("-N -f")
        .arg(config)
        .serve(SQUID);
    lab
}

/// squid's log, once it holds `line`. A tunnel is logged when it closes.
fn asked_once(lab: &Lab, line: &str) -> String {
    let log = || {
        lab.daemon(Side::Server, "cat")
            .arg("/run/squid-asked.log")
            .run()
            .stdout
    };
    wait_until(line, || log().lines().any(|logged| logged == line));
    log()
}

#[test]
fn the_recipe_reaches_an_outside_name_through_the_proxy_and_an_inside_one_directly() {
    let lab = behind_squid(NEEDS_PASSWORD);
    lab.site("wiki.corp.test", &["203.0.113.31"], "");
    let recipe = Page::read("docs/recipes/proxy.md")
        .with("http://me:PASSWORD@proxy.example.com:3128", WITH_PASSWORD)
        .with(".example.com", ".corp.test")
        .with("example.com", "api.test");
    lab.follow(&recipe);
    assert!(!asked_once(&lab, "CONNECT api.test:443").contains("wiki"));
    assert_eq!(lab.hits("wiki.corp.test").len(), 1);
}

#[test]
fn names_go_through_the_proxy_by_name_unless_no_proxy_lists_them() {
    let lab = behind_squid("");
    lab.site("wiki.corp.test", &["203.0.113.31"], "");
    lab.set_env("HTTPS_PROXY", "http://proxy.corp.test:3128");
    lab.set_env("NO_PROXY", "wiki.corp.test");
    let script = r#"env | grep -i _proxy=
        curl -fsS https://wiki.corp.test/
        curl -fsS https://other.test/
        curl -fsS --connect-to other.test:443:api.test:443 https://other.test/
        curl -fsS http://api.test:8080/
        node -e 'fetch("https://api.test/").then(reply => reply.text()).then(console.log)'"#;
    let out = lab
        .attempt("--allow api.test --allow wiki.corp.test", script)
        .run()
        .ok();
    assert_eq!(out.text(), "wiki.corp.test\napi.test", "{out}");
    out.denied("other.test").says("--allow api.test:8080");
    let asked = asked_once(&lab, "CONNECT api.test:443");
    assert!(
        !asked.contains("wiki") && !asked.contains("other") && !asked.contains("8080"),
        "{asked}"
    );
}

#[test]
fn no_proxy_is_read_as_other_clients_read_it() {
    let lab = behind_squid("");
    lab.site("wiki.corp.test", &["203.0.113.31"], "");
    lab.set_env("HTTPS_PROXY", "http://proxy.corp.test:3128");
    let script = "curl -fsS https://wiki.corp.test/ https://api.test/";
    for list in [
        "10.0.0.0/8, .CORP.test.",
        "*corp.test",
        "api.test:8443 corp.test:443",
    ] {
        let attempt = lab.attempt("--allow api.test --allow wiki.corp.test", script);
        let out = attempt.env("no_proxy", list).run().ok();
        assert_eq!(out.text(), "wiki.corp.test\napi.test", "{out}");
    }
    assert!(!asked_once(&lab, "CONNECT api.test:443").contains("wiki"));
}

#[test]
fn the_proxy_stays_closed_whatever_the_rules_allow() {
    let lab = behind_squid("");
    lab.policy("network: {proxy: 'http://proxy.corp.test:3128', deny: [other.test]}");
    let script = format!(
        "for proxy in proxy.corp.test:3128 {SQUID}; do curl -fsS -x $proxy http://other.test/; done
        curl -fsS https://api.test/"
    );
    for options in [
        "--allow api.test --allow proxy.corp.test:3128 --allow 203.0.113.0/24:*",
        "--permissive",
    ] {
        let out = lab.attempt(options, &script).run().ok();
        assert_eq!(out.text(), "api.test", "{out}");
        out.says("company proxy");
    }
    assert!(!asked_once(&lab, "CONNECT api.test:443").contains("other"));
}

#[test]
fn basic_authentication_serves_tls_plain_http_ssh_and_inspection_and_stays_outside() {
    let lab = behind_squid(NEEDS_PASSWORD);
    lab.forge("acme/shop.git");
    lab.policy(&format!("{WITH_SECRET}files: {{read: [~/.ssh]}}"));
    lab.set_env("CALLERS_TOKEN", REAL);
    let key = lab.path("home/.ssh/id_ed25519");
    let script = format!(
        r#"set -e; curl -fsS https://other.test/ http://other.test/
        curl -fsS -H "Authorization: Bearer $API_TOKEN" https://api.test/
        GIT_SSH_COMMAND='ssh -i {} -o StrictHostKeyChecking=no' git ls-remote git@git.test:acme/shop.git
        curl -sS http://missing.test/; curl -sS -X TRACE -H 'Max-Forwards: 0' http://other.test/
        set +e; {DUMP_EVERYTHING}"#,
        key.display()
    );
    let attempt = |url: &str| {
        let attempt = lab.attempt("--allow git.test:22 --allow missing.test", &script);
        attempt.env("https_proxy", url).env("http_proxy", url).run()
    };
    attempt("http://me:wrong@proxy.corp.test:3128")
        .fails()
        .says("wants a user and password");
    assert!(lab.hits("other.test").is_empty());

    let out = attempt(WITH_PASSWORD)
        .ok()
        .prints("other.test\nother.test\napi.test\n");
    let encoded = BASE64_STANDARD.encode(format!("me:{PASSWORD}"));
    let out = out.prints("refs/heads/main").prints("ERR_");
    out.never("proxy-p").never(encoded.trim_end_matches('='));
    assert_eq!(
        lab.hits("api.test")[0].authorization,
        format!("Bearer {REAL}")
    );
    asked_once(&lab, "GET http://other.test/");
    asked_once(&lab, "CONNECT git.test:22");
    lab.assert_not_kept("proxy-p");
}

#[test]
fn rules_about_addresses_hold_where_the_name_also_resolves_here() {
    let lab = behind_squid("");
    lab.write_system(
        "/etc/hosts",
        &format!("127.0.0.1 inner.wild.test\n{OTHER} other.test\n"),
    );
    lab.set_env("HTTPS_PROXY", "http://proxy.corp.test:3128");
    lab.policy(&format!(
        "network: {{allow: [api.test, other.test, '*.wild.test'], deny: [{OTHER}]}}"
    ));
    let script = "for name in inner.wild.test other.test api.test; do
        curl -fsS --connect-to ::api.test: https://$name/
    done";
    let out = lab.attempt("", script).run().ok().prints("api.test");
    out.denied("inner.wild.test")
        .denied("other.test")
        .says("loopback address");
    let asked = asked_once(&lab, "CONNECT api.test:443");
    assert!(
        !asked.contains("wild") && !asked.contains("other"),
        "{asked}"
    );
}

#[test]
fn a_proxy_that_resolves_only_later_is_then_used_and_closed() {
    let lab = behind_squid("");
    lab.set_env("HTTPS_PROXY", "http://late.corp.test:3128");
    let script = format!(
        "echo ready; read _
        for _ in $(seq 600); do curl -fs https://api.test/ && break; sleep 0.1; done
        for _ in $(seq 600); do curl -fs -x {SQUID} http://other.test/ > /dev/null || exit 0; done; false"
    );
    let attempt = lab.attempt("--allow api.test --allow 203.0.113.0/24:*", &script);
    let attempt = attempt.spawn();
    attempt.wait_for_stdout("ready");
    lab.write_system("/etc/hosts", "203.0.113.30 late.corp.test\n");
    let out = attempt.wait().ok().prints("api.test");
    out.says("late.corp.test does not resolve")
        .says("only the gateway may use");
}
