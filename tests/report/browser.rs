//! Chromium, inside the lab.

use std::path::Path;
use std::time::Duration;

use lab::Lab;
use lab::tools::PLAYWRIGHT;
use serde_json::{Value, json};

const TAGS: &str = "html head meta title style body nav main header section footer h1 h2 a b p pre code \
    div span small ul li dl dt dd table thead tbody tr th td details summary figure figcaption svg rect line";
const ATTRIBUTES: &str = "lang charset http-equiv content name id class colspan href open data-line role \
    aria-label viewBox preserveAspectRatio x y width height x1 y1 x2 y2";

/// What the browser found, in the light scheme.
pub struct Page(pub Value);

/// Opens `NAME.html` of the lab in both schemes. The screenshots are kept in `target/tmp/`.
pub fn look(lab: &Lab, name: &str) -> Value {
    let modules = lab.tool(&PLAYWRIGHT).join("node_modules");
    let node = lab
        .sh(r#"CHROMIUM=$(command -v chromium) exec node "$@""#)
        .arg("sh");
    let node = node.arg(lab.write("look.js", include_str!("look.js")));
    let node = node.args([lab.path(format!("{name}.html")), lab.path(name)]);
    let seen = node
        .env("NODE_PATH", modules)
        .patience(Duration::from_secs(400))
        .run()
        .ok()
        .json();
    for scheme in ["light", "dark"] {
        let file = format!("{name}-{scheme}.png");
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("report-{file}"));
        std::fs::write(kept, std::fs::read(lab.path(file)).unwrap()).unwrap();
    }
    seen
}

impl Page {
    /// Opens the attempt's report, and checks what must hold for every report.
    pub fn open(lab: &Lab, id: &str, name: &str) -> Self {
        lab.write(
            format!("{name}.html"),
            lab.ams("report").arg(id).run().ok().stdout_bytes,
        );
        let mut seen = look(lab, name);
        for (scheme, seen) in seen.as_object().unwrap() {
            assert_eq!(seen["dark"], scheme == "dark");
            assert_eq!(seen["requests"], json!([]), "{scheme}");
            assert_eq!(seen["noise"], json!([]), "{scheme}");
            assert_eq!(seen["strayLinks"], 0, "{scheme}");
            assert_eq!(seen["overflows"], false, "too wide for a phone");
            assert!(
                seen["contrast"].as_f64().unwrap() >= 4.5,
                "{scheme}: {}",
                seen["contrast"]
            );
            for (key, known) in [("tags", TAGS), ("attributes", ATTRIBUTES)] {
                for found in seen[key].as_array().unwrap() {
                    assert!(
                        known.split(' ').any(|name| found == name),
                        "{scheme}: {found}"
                    );
                }
            }
        }
        Self(seen["light"].take())
    }

    /// The visible text of a section, with single spaces between its words.
    pub fn text(&self, section: &str) -> String {
        let words: Vec<_> = self.0["text"][section]
            .as_str()
            .expect(section)
            .split_whitespace()
            .collect();
        words.join(" ")
    }

    #[track_caller]
    pub fn shows(&self, section: &str, phrases: &[&str]) {
        let text = self.text(section);
        for phrase in phrases {
            assert!(
                text.contains(phrase),
                "{section} lacks {phrase:?}: {text:.3000}"
            );
        }
    }

    /// How many decisions with this verdict the chart's visible bars stand for.
    pub fn charted(&self, verdict: &str) -> u64 {
        let titles = self.0["bars"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(Value::as_str);
        let counts = titles.filter_map(|title| title.split_once(&format!(" {verdict} at ")));
        counts
            .map(|(count, _)| count.replace(',', "").parse::<u64>().unwrap())
            .sum()
    }
}
