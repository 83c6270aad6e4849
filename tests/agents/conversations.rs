//! A conversation goes on, and rewinds, with its code.

use lab::{Lab, without_namespaces};

use crate::{claude_user, codex_user, sent};

/// The rounds that the model was told of.
fn rounds(text: &str) -> Vec<&'static str> {
    let mut rounds = vec!["one", "two", "three", "four"];
    rounds.retain(|round| text.contains(&format!("round {round}")));
    rounds
}

fn files_on(lab: &Lab, branch: &str) -> String {
    lab.git(["ls-tree", "--name-only", branch])
        .replace('\n', " ")
}

#[test]
fn three_rounds_with_claude_a_rewind_and_a_merge() {
    let (lab, api) = claude_user();
    lab.commit(&[(".gitignore", "*.log\n")]);
    let round = |ams: &str, name: &str| {
        let prompt = format!(
            "round {name} «echo {name} > {name}; echo {name} >> notes.log; cat notes.log | xargs echo noted»"
        );
        (lab.ams(ams).arg(prompt).run().ok(), sent(&api))
    };
    let (first, told) = round(
        "run --run-id r --title 'Count up' --preset claude -- claude -p",
        "one",
    );
    first.says("ams continue r-a1");
    assert_eq!(rounds(&told), ["one"]);
    assert_eq!(files_on(&lab, "ams/r-a1"), ".gitignore README.md one");

    let (_, told) = round("continue -- claude -p --continue", "two");
    assert_eq!(rounds(&told), ["one", "two"]);
    assert_eq!(files_on(&lab, "ams/r-a2"), ".gitignore README.md one two");

    let (third, told) = round("continue r -- claude -p --continue", "three");
    third.says("3 files +3 -0 on ams/r-a3");
    assert_eq!(rounds(&told), ["one", "two", "three"]);
    assert!(told.contains("noted one two three"));
    assert_eq!(
        files_on(&lab, "ams/r-a3"),
        ".gitignore README.md one three two"
    );

    let (rewound, told) = round("continue r-a1 -- claude -p --continue", "four");
    rewound.says("ignored files have gone on to a later one");
    assert_eq!(rounds(&told), ["one", "four"]);
    assert_eq!(files_on(&lab, "ams/r-a4"), ".gitignore README.md four one");
    lab.ams("diff")
        .run()
        .ok()
        .prints("+one")
        .prints("+four")
        .never("+two");

    lab.ams("merge").run().ok().says("r-a2, r-a3");
    assert_eq!(files_on(&lab, "HEAD"), ".gitignore README.md four one");
    let listed = lab.ams("list --json").run().ok().json();
    let row = |record: &serde_json::Value| {
        format!(
            "{} {} {}",
            record["parent"], record["outcome"], record["title"]
        )
        .replace('"', "")
    };
    assert_eq!(
        Vec::from_iter(listed.as_array().unwrap().iter().map(row)),
        [
            "r-a1 merged Count up",
            "r-a2 null Count up",
            "r-a1 null Count up",
            "null merged Count up"
        ]
    );
    lab.assert_not_kept("four >> notes.log");
    lab.ams("continue r-a1")
        .run()
        .exits(125)
        .says("it is merged");
    lab.ams("continue r-a3 -- claude -p --continue more")
        .run()
        .ok();
    assert_eq!(rounds(&sent(&api)), ["one", "two", "three"]);
}

#[test]
fn a_fresh_attempt_that_is_asked_to_resume_names_ams_continue() {
    let (lab, _api) = claude_user();
    lab.ams("run --preset claude -- claude -p hello")
        .run()
        .ok()
        .never("no conversation");
    lab.ams("run --preset claude -- claude -p --continue more")
        .run()
        .says("`ams continue`");
    let (lab, _api) = codex_user("");
    lab.attempt("--preset codex", "codex exec resume --last more")
        .run()
        .says("`ams continue`");
    lab.ams("run -- codex --version")
        .run()
        .says("`--preset codex`");
}

#[test]
fn in_place_and_under_a_wrapper_conversations_are_the_directorys() {
    let (lab, api) = claude_user();
    lab.ams("run --here --preset claude -- claude -p 'round one'")
        .run()
        .ok();
    lab.ams("shim install")
        .arg(lab.mkdir("wrappers"))
        .arg("claude")
        .run()
        .ok();
    lab.add_to_path(lab.path("wrappers"));
    api.take();
    lab.sh("claude -p --continue 'round two' < /dev/null")
        .run()
        .ok()
        .never("no conversation");
    assert_eq!(rounds(&sent(&api)), ["one", "two"]);
    lab.ams("continue -- claude -p --continue 'round three'")
        .run()
        .ok();
    assert_eq!(rounds(&sent(&api)), ["one", "two", "three"]);
    lab.mkdir("other");
    lab.sh("claude -p --continue 'round four' < /dev/null")
        .dir("other")
        .run()
        .says("no conversation");
    assert_eq!(rounds(&sent(&api)), ["four"]);
    assert!(!lab.home().join(".claude/projects").exists());
}

#[test]
fn a_conversation_goes_on_where_each_attempt_has_its_own_path() {
    let (lab, api) = claude_user();
    without_namespaces(|| {
        lab.ams("run --run-id my_run --preset claude -- claude -p 'round one'")
            .run()
            .ok()
            .says("weaker");
        api.take();
        lab.ams("continue -- claude -p --continue 'round two'")
            .run()
            .ok();
        assert_eq!(rounds(&sent(&api)), ["one", "two"]);
    });
}

/// `ams continue` alone takes the user back into the conversation, and the session is clean.
fn resume_on_a_terminal(lab: &Lab, prompt: &str, exit: &str) -> String {
    let mut terminal = lab.on_terminal("ams continue");
    terminal.wait_for(&["round one"]);
    terminal.wait_for(&[prompt]);
    terminal.enter("round two «echo $((6 * 7))th | tee two»");
    lab::wait_until("the answer", || {
        terminal.screen().matches("all done").count() > 1
    });
    terminal.enter(exit);
    let drawn = terminal.wait().ok().stdout;
    let said = Vec::from_iter(
        drawn
            .split("ams: ")
            .skip(1)
            .filter(|text| !text.lines().next().unwrap().contains("s so far)"))
            .map(|line| line.split(' ').next().unwrap()),
    );
    assert_eq!(said, ["r-a2", "next:"], "{drawn}");
    assert_eq!(lab.git(["show", "ams/r-a2:two"]), "42th");

    let log = lab
        .ams("log")
        .run()
        .ok()
        .prints("round two «echo $((6 * 7))th | tee two»")
        .never("\x1b")
        .stdout;
    assert!(log.lines().count() < 60, "{log}");
    lab.ams("log --raw").run().ok().prints("\x1b[");
    lab.ams("report")
        .run()
        .ok()
        .prints("round two «echo $((6 * 7))th | tee two»");
    log
}

#[test]
fn claude_resumes_on_a_terminal_with_its_options_and_its_log_reads_as_text() {
    let (lab, api) = claude_user();
    lab.ams("run --run-id r --preset claude -- claude --model labmodel -p 'round one «true»'")
        .run()
        .ok();
    api.take();
    let log = resume_on_a_terminal(&lab, "❯", "/exit");
    let told = sent(&api);
    assert!(
        rounds(&told) == ["one", "two"] && told.contains("labmodel"),
        "{log}"
    );
}

#[test]
fn codex_resumes_on_a_terminal_and_its_log_reads_as_text() {
    let (lab, api) = codex_user("");
    lab.ams("run --run-id r --preset codex -- codex exec 'round one «true»'")
        .run()
        .ok();
    api.take();
    let log = resume_on_a_terminal(&lab, "labmodel", "/quit");
    assert_eq!(rounds(&sent(&api)), ["one", "two"], "{log}");
    lab.ams("log --events")
        .run()
        .ok()
        .prints("does without the answer");
    lab.attempt(
        "--preset codex",
        "curl -s https://raw.githubusercontent.com/",
    )
    .run()
    .denied("raw.githubusercontent.com");
}

#[test]
fn a_long_session_of_claude_is_whole_in_its_log_and_shows_no_notice_that_the_user_has_seen() {
    let (lab, _api) = claude_user();
    lab.write("home/.claude/settings.json", "{}");
    let mut state = lab.read_json("home/.claude.json");
    state["hasSeenAutoDefaultNotice"] = true.into();
    lab.write("home/.claude.json", state.to_string());
    let mut terminal = lab.on_terminal("ams run --preset claude -- claude");
    terminal.wait_for(&["shift+tab"]);
    let questions = Vec::from_iter((1..=10).map(|number| format!("question {number} «»")));
    for question in &questions {
        terminal.enter(question);
        lab::wait_until("the answer", || {
            terminal
                .screen()
                .split_once(question)
                .is_some_and(|(_, rest)| rest.contains("all done"))
        });
    }
    assert!(!terminal.screen().contains(&questions[0]), "{terminal}");
    terminal.enter("/exit");
    terminal.wait().ok();
    let log = lab
        .ams("log")
        .run()
        .ok()
        .never("is now Claude Code's default")
        .stdout;
    let asked = log
        .lines()
        .filter_map(|line| line.strip_prefix("❯ "))
        .filter(|line| line.contains('«'));
    assert_eq!(Vec::from_iter(asked), questions, "{log}");
    assert_eq!(log.matches("all done").count(), 10, "{log}");
}
