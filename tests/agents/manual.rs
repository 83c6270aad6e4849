//! The README's first screen and the tutorial, with the real claude.

use lab::Page;

use crate::models::KEY;
use crate::{claude_user, sent};

#[test]
fn the_readme_takes_a_newcomer_to_a_merge_and_a_refusal() {
    let (lab, _api) = claude_user();
    let readme = Page::read("README.md")
        .with("-- claude ", "-- claude -p 'Edit the README' ")
        .with("example.com", "api.test")
        .with("example.org", "other.test");
    lab.follow(&readme);
    assert_eq!(lab.read("work/README.md"), "hello\nedited\n");
    assert!(!lab.read("work/agent-variables").contains(KEY));
}

#[test]
fn the_tutorial_runs_is_refused_continues_reviews_and_lands() {
    let (lab, api) = claude_user();
    lab.web();
    let fetch = "curl -fsS -o page.html https://example.com";
    let first = format!("as page.html «echo notes > NOTES.md; {fetch}»");
    let tutorial = Page::read("docs/tutorial.md")
        .with("as page.html", &first)
        .with("download again", &format!("download again «{fetch}»"))
        .with("example.com", "other.test");
    lab.follow(&tutorial);
    assert_eq!(lab.read("work/page.html"), "other.test\n");
    assert!(lab.read("tmp/notes.html").contains("NOTES.md"));

    sent(&api);
    lab.ams("run -- claude -p 'With no preset'").run().ok();
    assert!(sent(&api).contains("With no preset"));
}
