//! `--permissive` and `ams policy suggest`.

use lab::hosts::{OTHER, OTHER6};
use lab::{Lab, Side};
use serde_json::json;

#[test]
fn a_redirect_to_an_unlisted_host_is_refused_and_suggested() {
    let lab = Lab::new();
    lab.web();
    lab.publish("assets.cdn.test", "tool.tgz", "the tool");
    let download = "curl -fsSL 'https://dl.test/redirect?to=https://assets.cdn.test/tool.tgz'";

    let refused = lab
        .attempt("--allow dl.test", download)
        .run()
        .fails()
        .denied("assets.cdn.test");
    assert_eq!(
        (lab.hits("dl.test").len(), lab.hits("assets.cdn.test").len()),
        (1, 0)
    );

    let suggested = lab
        .ams("policy suggest")
        .arg(refused.id())
        .run()
        .ok()
        .prints("- assets.cdn.test");
    lab.policy(&suggested.stdout);
    lab.attempt("--allow dl.test", download)
        .run()
        .ok()
        .prints("the tool")
        .nothing_denied();
}

#[test]
fn permissive_keeps_the_parent_database_closed() {
    let lab = Lab::new();
    let parent = lab.tcp(Side::Server, "198.51.100.40:5432");
    lab.set_env("PARENT", lab::postgres::url("postgres", "db.test"));
    lab.policy("database: {url_env: PARENT}");
    let neighbour = lab.tcp(Side::Server, "198.51.100.13:5432");
    let connect = r#"python3 -ISc 'import socket, sys; s = socket.create_connection((sys.argv[1], 5432)); s.send(b"x"); s.recv(1)'"#;
    let wire = lab.wire();

    let script =
        format!("{connect} 198.51.100.13 && ! {connect} db.test && ! {connect} 198.51.100.40");
    lab.attempt("--permissive --no-db", &script).run().ok();

    wire.assert_silent(&["198.51.100.40"]);
    assert_eq!((neighbour.arrivals(), parent.arrivals()), (1, 0));
}

#[test]
fn permissive_records_what_no_rule_allows_and_deny_still_holds() {
    let lab = Lab::new();
    lab.web();
    let _cache = lab.tcp(Side::Server, "198.51.100.13:6379");
    let closed = lab.tcp(Side::Server, "198.51.100.13:6380");
    lab.name("cache.test", &["198.51.100.13"]);
    lab.write("home/.npmrc", "registry=https://npm.test/\n");
    lab.write(
        "home/.config/pip/pip.conf",
        "[global]\nindex-url = https://pypi.test/simple\n",
    );
    lab.policy("network: {allow: [dl.test], deny: [other.test, shared.test, 'cache.test:6380']}");
    let connect = r#"python3 -ISc 'import socket, sys; socket.create_connection(("cache.test", sys.argv[1]))'"#;
    let work = format!(
        "curl -fsS https://dl.test/ https://api.test/ http://api.test/ https://npm.test/ && {connect} 6379"
    );
    let forbidden = format!(
        "! curl -sS https://other.test/ && ! {connect} 6380 \
         && ! curl -sS --resolve shared.test:443:198.51.100.10 https://shared.test/"
    );
    let wire = lab.wire();

    let attempt = lab
        .attempt("--permissive --quiet", &format!("{work} && {forbidden}"))
        .run();

    let attempt = attempt.ok().says("NOT ENFORCING").denied("other.test");
    wire.assert_silent(&[OTHER, OTHER6]);
    assert_eq!((closed.arrivals(), lab.hits("shared.test").len()), (0, 0));
    let suggestion = lab
        .ams("policy suggest --json")
        .arg(attempt.id())
        .run()
        .ok()
        .json();
    assert_eq!(suggestion["presets"], json!(["npm"]));
    assert_eq!(suggestion["allow"], json!(["api.test", "cache.test:6379"]));
    lab.policy(
        &lab.ams("policy suggest")
            .arg(attempt.id())
            .run()
            .ok()
            .says("left out other.test")
            .stdout,
    );
    lab.attempt("--allow dl.test", &work)
        .run()
        .ok()
        .nothing_denied();
}
