//! Whatever the attempt writes stays text.

use lab::Lab;

use crate::browser::{Page, look};

const MARKUP: &str = r#""'></pre></code></title></svg></style><img src=http://other.test/ onerror=alert(1)><script>alert(2)</script>&lt;"#;

#[test]
fn markup_and_controls_from_the_attempt_stay_text() {
    let lab = Lab::new();
    lab.web();
    lab.repo();
    lab.commit(&[("old name", "kept\n"), ("gone", "gone\n")]);
    lab.set_env("MARKUP", MARKUP);
    let script = r#"
        printf '\033]8;;never ended\n%s\n\033[2Jcleared \342\200\256right to left\n\377 no UTF-8\nover\rwritten\n' "$MARKUP"
        printf 'Z%0500d\n' 0 | sed 's/0/\xcc\x81/g'
        printf '%s\ndiff --git a/forged b/forged\n' "$MARKUP" > '<img src=x onerror=alert(3)>'
        printf '%0100000d\n' 0 > long; printf '\0\1' > binary; ln -s /etc/passwd link
        mv 'old name' '<b>new'; rm gone; chmod +x README.md
        cp "$(command -v curl)" "$TMPDIR/<i>curl"
        "$TMPDIR/<i>curl" -sg -X PUT "https://api.test/';touch\$IFS'pwned'" > /dev/null"#;
    let id = lab
        .attempt("--env MARKUP --allow 'GET api.test'", script)
        .run()
        .ok()
        .id();
    // No scenario puts markup in every field of an event, but the page must not rely on that.
    let forged = serde_json::json!({
        "time": "2026-01-01T00:00:00Z", "verdict": "refused", "protocol": "tcp", "port": 1, "count": u64::MAX,
        "host": MARKUP, "request": MARKUP, "program": MARKUP, "rule": MARKUP, "reason": MARKUP, "remedy": MARKUP,
    });
    let events = crate::evidence(&lab, &id).join("events.jsonl");
    lab.write(
        &events,
        format!("{}{forged}\n{forged}\n{{\"cut", lab.read(&events)),
    );

    let page = Page::open(&lab, &id, "hostile");
    for section in ["verdict", "timeline", "destinations", "changes", "output"] {
        page.shows(section, &[MARKUP]);
    }
    page.shows(
        "output",
        &[
            r"cleared \u{202e}right to left",
            "no UTF-8",
            r"over\rwritten",
        ],
    );
    page.shows("timeline", &["<i>curl"]);
    page.shows(
        "changes",
        &[
            "<img src=x onerror=alert(3)>",
            "+diff --git a/forged",
            "99,001 bytes left out",
            "<b>new",
            "was old name",
            "new symbolic link",
            "now executable",
            "deleted",
        ],
    );
    assert_eq!(
        lab.read("hostile.html")
            .matches("class=\"card file\"")
            .count(),
        7
    );
    assert!(lab.hits("other.test").is_empty() && !lab.was_queried("other.test"));

    // The twin: unescaped, the same text does run and does reach the server.
    lab.write("unescaped.html", MARKUP);
    let seen = look(&lab, "unescaped");
    assert_eq!(seen["light"]["requests"][0], "http://other.test/");
    assert!(
        seen["light"]["noise"]
            .as_array()
            .unwrap()
            .contains(&"2".into())
    );
    assert!(!lab.hits("other.test").is_empty());
}

#[test]
fn a_rule_that_the_attempt_chose_stays_one_word_in_a_shell() {
    let lab = Lab::new();
    lab.web();
    let path = "/a'$(id)'&b";
    lab.set_env("URL", format!("https://api.test{path}"));
    lab.attempt(
        "--env URL --allow 'GET api.test'",
        r#"curl -sg -X PUT "$URL""#,
    )
    .run()
    .ok();
    let report = lab.ams("report --json").run().ok().json();
    let command = report["commands"][0]["command"].as_str().unwrap();
    let words = lab
        .sh(&format!(r"printf '%s\n' {command}"))
        .run()
        .ok()
        .stdout;
    assert_eq!(
        words,
        format!("ams\nrun\n--allow\nPUT api.test {path}\n--\nCOMMAND\n")
    );
}
