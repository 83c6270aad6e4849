//! The verdict for each way to end, and where the page goes.

use lab::Lab;
use serde_json::Value;

fn verdict(lab: &Lab) -> String {
    let verdict = &lab.ams("report --json").run().ok().json()["verdict"];
    let findings = verdict["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| &finding["text"]);
    let parts = [&verdict["tone"], &verdict["headline"]]
        .into_iter()
        .chain(findings);
    parts
        .flat_map(Value::as_str)
        .collect::<Vec<_>>()
        .join(" | ")
}

#[test]
fn the_verdict_follows_the_ending() {
    let lab = Lab::new();
    lab.web();
    for (options, script, expected) in [
        ("", "true", "good | Succeeded, and nothing was refused"),
        ("", "exit 3", "bad | Failed with status 3"),
        ("--timeout 1s", "sleep 80", "bad | Timed out"),
        (
            "--permissive",
            "curl -s http://other.test",
            "bad | Succeeded, with 1 thing to check | 1 destination let through without a rule: other.test:80",
        ),
    ] {
        lab.attempt(options, script).run();
        assert_eq!(verdict(&lab), expected);
    }
    let running = lab.attempt("--run-id live", "echo ready; cat").spawn();
    running.wait_for_stdout("ready");
    assert_eq!(verdict(&lab), "warn | Not finished");
    lab.ams("report")
        .run()
        .ok()
        .prints("ams stop live-a1")
        .prints("no patch until");
}

#[test]
fn without_its_evidence_an_attempt_is_reported_from_its_record() {
    let lab = Lab::new();
    lab.repo();
    let id = lab
        .attempt("", "echo > new; curl -s http://other.test")
        .run()
        .id();
    std::fs::remove_dir_all(crate::evidence(&lab, &id)).unwrap();
    assert!(
        verdict(&lab).contains("1 destination refused: other.test | This host has only the record")
    );
    lab.ams("report").run().ok().prints("<code>new</code>");
    lab.git(["branch", "-D", &format!("ams/{id}")]);
    lab.ams("report").run().ok().prints("git diff ");
}

#[test]
fn ignored_build_output_is_named_but_is_nothing_to_check() {
    let lab = Lab::new();
    lab.repo();
    lab.commit(&[(".gitignore", "built\n")]);
    lab.attempt("", "touch new built").run().ok();
    let verdict = &lab.ams("report --json").run().ok().json()["verdict"];
    assert_eq!(verdict["tone"], "good");
    assert!(
        verdict["findings"].to_string().contains("built"),
        "{verdict}"
    );
}

#[test]
fn the_page_goes_to_a_pipe_or_a_file_and_never_to_a_terminal() {
    let lab = Lab::new();
    lab.ams("report nope-a1").run().exits(2).says("nope-a1");
    let id = lab.attempt("", "true").run().ok().id();
    let page = lab.ams("report").arg(&id).run().ok().stdout;
    assert!(page.starts_with("<!DOCTYPE html>"));
    lab.ams("report --output page.html")
        .run()
        .ok()
        .says("page.html")
        .never("<html");
    assert_eq!(lab.read("work/page.html"), page);
    lab.ams("report -o nowhere/page.html")
        .run()
        .exits(2)
        .says("cannot write nowhere/page.html");
    lab.on_terminal("ams report")
        .wait()
        .ok()
        .prints("report.html in a browser")
        .never("<html");
    assert_eq!(
        lab.read(crate::evidence(&lab, &id).join("report.html")),
        page
    );
}
