//! A flood of evidence gives a page of bounded size that still shows what stands out.

use lab::Lab;

use crate::browser::Page;

#[test]
fn a_hundred_thousand_events_hide_no_lone_one() {
    let lab = Lab::new();
    lab.repo();
    let id = lab
        .attempt(
            "",
            "seq 200000 | tee numbers; for n in $(seq 1100); do echo > part-$n; done",
        )
        .run()
        .ok()
        .id();
    let record = lab.ams("show --json").run().json();
    let day = &record["started_at"].as_str().unwrap()[..10];
    let event = |n: usize| {
        let (verdict, host, rule, reason) = match n {
            77_777 => ("allowed", "lone.test".to_owned(), r#""lone.test""#, ""),
            88_888 => (
                "refused",
                "db.test".to_owned(),
                r#""db.test""#,
                "a protected database",
            ),
            _ if n.is_multiple_of(10) => (
                "refused",
                format!("r{n}.test"),
                "null",
                "no rule allows this name",
            ),
            _ => (
                "allowed",
                format!("a{}.cdn.test", n % 5000),
                r#""*.cdn.test""#,
                "",
            ),
        };
        let (hour, minute) = (n / 4200, n / 70 % 60);
        format!(
            r#"{{"time":"{day}T{hour:02}:{minute:02}:00Z","verdict":"{verdict}","host":"{host}","port":443,"protocol":"tcp","rule":{rule},"reason":"{reason}","count":1}}"#
        ) + "\n"
    };
    let events: String = (0..100_000).map(event).collect();
    lab.write(crate::evidence(&lab, &id).join("events.jsonl"), events);

    let page = Page::open(&lab, &id, "large");
    page.shows(
        "verdict",
        &[
            "10,001 destinations refused",
            "89,999 allowed, 10,001 refused",
        ],
    );
    assert_eq!(
        [page.charted("allowed"), page.charted("refused")],
        [89_999, 10_001]
    );
    page.shows(
        "destinations",
        &[
            "lone.test:443",
            "a protected database",
            "14,450 rows left out",
        ],
    );
    page.shows("timeline", &["99,000 events left out"]);
    page.shows("changes", &["101 files left out"]);
    page.shows(
        "output",
        &["199 200 199,000 lines left out", "199999 200000"],
    );
    assert!(
        page.0["elements"].as_u64().unwrap() < 30_000,
        "{}",
        page.0["elements"]
    );
    assert!(lab.read("large.html").len() < 1 << 20);
}
