//! `ams watch`, on a real terminal.

use lab::{Lab, Terminal, wait_until};

/// Answers the request for `rule` with `key`.
fn answer(watch: &mut Terminal, rule: &str, key: &str, said: &str) {
    watch.wait_for(&[&format!("Allow {rule}?")]);
    // A key that comes at once is not taken for an answer.
    std::thread::sleep(std::time::Duration::from_millis(400));
    watch.press(key);
    watch.wait_for(&[&format!("{rule} {said}")]);
}

#[test]
fn it_shows_attempts_connections_and_output_and_one_key_answers() {
    for size in [(80, 24), (160, 50)] {
        let lab = Lab::as_user();
        lab.repo();
        lab.web();
        lab.attempt("--run-id earlier --title 'an old one'", "true")
            .run()
            .ok();
        let script = "for host in api other dl git; do curl -s https://$host.test | sed 's/^/got /'; done; cat";
        let run = lab
            .attempt("--run-id x --ask --allow api.test", script)
            .spawn();
        let mut watch = lab.on_terminal_of(size, "ams watch");
        answer(&mut watch, "other.test", "a", "approved");
        watch.wait_for(&["Allow dl.test?"]);
        for text in [
            "x-a1",
            "waiting for you",
            "earlier-a1",
            "an old one",
            "curl wanted dl.test:443",
            "x reject",
        ] {
            watch.wait_for(&[text]);
        }
        answer(&mut watch, "dl.test", "r", "approved");
        answer(&mut watch, "git.test", "x", "rejected");
        watch.wait_for(&["refused  git.test:443"]);
        watch.wait_for(&["got dl.test"]);
        watch.press("\x1b[B");
        watch.wait_for(&["output of earlier-a1"]);
        watch.press("q");
        watch.wait().ok();
        run.wait().ok().denied("git.test");
        lab.ams("check dl.test").run().ok();
        lab.ams("check other.test").run().exits(1);
    }
}

#[test]
fn text_from_an_attempt_stays_text() {
    let lab = Lab::as_user();
    let script = r#"evil=$(printf '\033]52;c;AA\007\033]0;x\007\302\2332J\342\200\256'); echo "$evil output"
        ams request other.test --reason "$evil because"; cp /usr/bin/curl "$evil"; "./$evil" -s https://dl.test; cat"#;
    let _run = lab.attempt("", script).spawn();
    let watch = lab.on_terminal("ams watch");
    wait_until("all three", || {
        ["output", "because", "dl.test"]
            .iter()
            .all(|text| watch.screen().contains(text))
    });
    for obeyed in ["\x1b]", "\u{9b}", "\u{202e}"] {
        assert!(!watch.drawn().contains(obeyed), "{:?}", watch.drawn());
    }
    lab.ams("watch").run().fails().says("needs a terminal");
}
