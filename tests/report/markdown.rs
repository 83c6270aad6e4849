//! The report as Markdown, through GitHub's renderer, and ams's lines in a CI log.

use lab::Lab;
use lab::tools::FORGE_FORMATS;

const RENDER: &str = "
import cmarkgfm, html.parser, sys
class Reader(html.parser.HTMLParser):
    depth = 0
    def handle_starttag(self, tag, attributes):
        assert tag in 'h2 h3 p ul li code pre details summary'.split(), tag
        self.depth += tag == 'code'
    def handle_endtag(self, tag):
        self.depth -= tag == 'code'
    def handle_data(self, text):
        assert self.depth or 'evil' not in text, text
        print(text, end='')
Reader().feed(cmarkgfm.github_flavored_markdown_to_html(sys.stdin.read(), cmarkgfm.Options.CMARK_OPT_UNSAFE))";

const HOSTILE: &str = r#"
    for name in '![x](evil.test)' '` <img src=evil.test> `' '``` www.evil.test @evil' '::error::evil' 'a ##[error]evil' "$(printf 'x\n\n# evil')" 'ends` evil\'; do
        printf '%s\n```\n``````\n</details><img src=evil.test>\n' "$name" | tee -- "$name" > "$AMS_ARTIFACTS/$name"
    done
    touch '##[warning]evil.log'; cp /usr/bin/curl "$TMPDIR/##[error]evil"; "$TMPDIR/##[error]evil" -s https://www.evil.test"#;

fn hostile_attempt() -> (Lab, lab::Output) {
    let lab = Lab::new();
    lab.repo();
    lab.commit(&[(".gitignore", "*.log\n")]);
    let run = lab
        .attempt("--title '[evil](https://evil.test) ##[error]x'", HOSTILE)
        .run();
    (lab, run)
}

#[test]
fn text_from_the_attempt_stays_code_and_links_to_nothing() {
    let (lab, _) = hostile_attempt();
    lab.tool(&FORGE_FORMATS);
    let markdown = lab
        .ams("report --markdown")
        .run()
        .ok()
        .never("/ams-lab-")
        .stdout;
    let rendered = lab
        .cmd("python3")
        .args(["-c", RENDER])
        .stdin(markdown)
        .run()
        .ok();
    let text = rendered
        .prints("![x](evil.test)")
        .prints("+</details><img src=evil.test>")
        .never("Database")
        .stdout;
    let order = [
        "To check",
        "Changes: 7 files",
        "The diff",
        "Artifacts",
        "Destinations",
    ]
    .map(|heading| text.find(heading).expect(heading));
    assert!(order.is_sorted(), "{text}");
}

#[test]
fn no_line_of_ams_is_a_workflow_command() {
    let (lab, run) = hostile_attempt();
    let commands = [
        "report --markdown",
        "report --json",
        "show",
        "show --json",
        "list",
        "log --events",
        "log --json",
        "diff --stat",
    ];
    for output in commands
        .map(|command| lab.ams(command).run().ok())
        .into_iter()
        .chain([run])
    {
        let lines = output.stdout.lines().chain(output.stderr.lines());
        let is_command = |line: &&str| line.trim_start().starts_with("::") || line.contains("##[");
        assert_eq!(
            Vec::from_iter(lines.filter(is_command)),
            [""; 0],
            "{output}"
        );
    }
}

#[test]
fn a_large_attempt_fits_a_pull_request_and_an_idle_one_has_no_empty_section() {
    let lab = Lab::new();
    lab.repo();
    lab.attempt(
        "",
        "for n in $(seq 500); do seq 200 | tee file$n > $AMS_ARTIFACTS/$n; done",
    )
    .run()
    .ok();
    let markdown = lab
        .ams("report --markdown")
        .run()
        .ok()
        .prints("lines left out")
        .prints(" more\n")
        .stdout;
    assert!(markdown.len() < 65_536);
    lab.attempt("", "true").run().ok();
    lab.ams("report --markdown").run().ok().never("###");
    lab.ams("report").run().ok().never("<section");
    lab.ams("continue -- sh -c 'touch $AMS_ARTIFACTS/proof'")
        .run()
        .ok();
    lab.ams("report")
        .run()
        .ok()
        .prints(r#"<section id="chain">"#)
        .prints("<code>proof</code>");
}

#[test]
fn a_line_that_is_cut_does_not_pass_for_whole() {
    let lab = Lab::new();
    lab.repo();
    lab.attempt("", "printf 'fine();%500s\\n' 'hidden();' > code")
        .run()
        .ok();
    lab.ams("report --markdown")
        .run()
        .ok()
        .prints("+fine(); … (108 more bytes)");
}
