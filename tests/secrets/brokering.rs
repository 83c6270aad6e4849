//! The attempt holds a placeholder, and only the secret's own hosts ever see the value.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lab::{Lab, Reply};

use crate::{DUMP_EVERYTHING, REAL, WITH_SECRET, Witness, lab_with_secret};

#[test]
fn the_value_goes_only_into_credential_headers_for_its_host_over_tls() {
    let lab = lab_with_secret();
    let api = Witness::api(&lab);
    let script = r#"set -e; bearer="Authorization: Bearer $API_TOKEN"
        curl -fsS --http1.1 -H "$bearer" https://api.test/
        curl -fsS --http2 -H "X-Api-Key: $API_TOKEN" https://api.test/
        curl -fsS -u "x-access-token:$API_TOKEN" https://api.test/
        curl -fsS -H "X-Note: $API_TOKEN" -d "$API_TOKEN" "https://api.test/$API_TOKEN?q=$API_TOKEN"
        curl -fsS -H "$bearer" http://api.test/
        curl -fsS -H "$bearer" https://other.test/"#;
    lab.attempt("", script).run().ok().nothing_denied();

    let seen = api.take();
    let basic = BASE64_STANDARD.encode(format!("x-access-token:{REAL}"));
    assert_eq!(
        seen[0].header("authorization"),
        Some(&*format!("Bearer {REAL}"))
    );
    assert_eq!(seen[1].header("x-api-key"), Some(REAL));
    assert_eq!(
        seen[2].header("authorization"),
        Some(&*format!("Basic {basic}"))
    );
    let placeholder = seen[3].header("x-note").unwrap();
    assert!(placeholder.starts_with("ams-placeholder-"));
    assert_eq!(seen[3].body, placeholder.as_bytes());
    assert_eq!(seen[3].path, format!("/{placeholder}?q={placeholder}"));
    let unchanged = format!("Bearer {placeholder}");
    assert_eq!(seen[4].header("authorization"), Some(&*unchanged));
    assert_eq!(lab.hits("other.test")[0].authorization, unchanged);
}

#[test]
fn any_other_credential_is_refused() {
    let lab = lab_with_secret();
    let api = Witness::api(&lab);
    let script = r#"try() { curl -sS -w '%{http_code}\n' "$@"; }
        try -H 'Authorization: Bearer strangers' https://api.test/1
        try -H 'Authorization: Bearer strangers' http://api.test/2
        try -H "Authorization: Bearer $API_TOKEN" -H 'X-Api-Key: strangers' https://api.test/3
        try -u me:strangers https://api.test/4
        try -b session=strangers https://api.test/5
        try 'https://api.test/6?access_token=strangers'
        try https://api.test/anonymous"#;
    let out = lab.attempt("", script).run().ok().denied("api.test");
    assert_eq!(
        out.stdout.matches("send $API_TOKEN instead\n403").count(),
        6,
        "{out}"
    );
    assert_eq!(api.take_lines(), ["GET /anonymous"]);
    lab.assert_not_kept("=strangers");
}

#[test]
fn the_value_is_in_no_variable_file_record_or_echo() {
    let lab = lab_with_secret();
    lab.repo();
    let api = Witness::at(&lab, "api.test", |request| {
        let sent = request.header("authorization").unwrap().to_owned();
        let reply = match &*request.path {
            "/whole" => Reply::new(200, format!("<{sent}>")),
            _ => {
                let bytes = format!("<{sent}>").into_bytes();
                Reply::stream(200, move |out| {
                    bytes
                        .chunks(9)
                        .for_each(|piece| out.write_all(piece).unwrap());
                })
            }
        };
        reply
            .header("x-echo", &sent)
            .header("set-cookie", "session=earned")
    });
    let script = format!(
        r#"for version in --http1.1 --http2; do for path in whole pieces; do
            curl -fsSi --compressed $version -H "Authorization: Bearer $API_TOKEN" https://api.test/$path
        done; done | tee reply "$AMS_ARTIFACTS/reply"
        curl -fsS -u "me:$API_TOKEN" https://api.test/whole
        curl -sS -X TRACE -H "Authorization: Bearer $API_TOKEN" https://api.test/whole
        {DUMP_EVERYTHING}"#
    );
    // Even a variable that the caller asks for is withheld, if a secret is read from it.
    let out = lab.attempt("--env CALLERS_TOKEN", &script).run().ok();
    let basic = BASE64_STANDARD.encode(format!("me:{REAL}"));
    let out = out.prints(&format!("<Bearer {}>", "*".repeat(REAL.len())));
    out.prints("<Basic bWU6****")
        .never(REAL)
        .never(&basic)
        .never("session=earned")
        .never("PRIVATE KEY");
    let seen = api.take();
    assert_eq!(seen.len(), 5);
    assert_eq!(seen[0].header("accept-encoding"), Some("identity"));
    lab.assert_not_kept(REAL);
    lab.assert_not_kept("PRIVATE KEY");
}

#[test]
fn a_secret_that_is_not_set_stops_the_run_with_its_name() {
    let lab = Lab::new();
    lab.policy(WITH_SECRET);
    let attempt = || lab.attempt("", "echo it-ran");
    attempt()
        .run()
        .exits(125)
        .says("API_TOKEN")
        .says("CALLERS_TOKEN")
        .never("it-ran");
    let broken = attempt().env("CALLERS_TOKEN", "hidden\r\nX-More: 1").run();
    broken
        .exits(125)
        .says("API_TOKEN")
        .never("hidden")
        .never("it-ran");
    attempt()
        .env("CALLERS_TOKEN", REAL)
        .run()
        .ok()
        .prints("it-ran");
    lab.assert_clean();
}

#[test]
fn a_secret_from_a_file_works_and_the_file_is_closed() {
    let lab = Lab::new();
    let api = Witness::api(&lab);
    let file = lab.write("home/keys/token", format!("{REAL}\n"));
    let source = format!("value_file: {}", file.display());
    lab.policy(&WITH_SECRET.replace("value_env: CALLERS_TOKEN", &source));
    let script = format!(
        r#"curl -fsS -H "X-Api-Key: $API_TOKEN" https://api.test/ && ! cat {}"#,
        file.display()
    );
    lab.attempt("", &script).run().ok().never(REAL);
    assert_eq!(api.take()[0].header("x-api-key"), Some(REAL));
}
