//! A lab set up for measuring, the ways to run a command in it, and the taking of turns.

use std::cell::OnceCell;
use std::fs::File;

use anyhow::Result;
use lab::{Cmd, Lab, Running};

use super::Options;
use super::peers::{self, PEERS};
use super::statistics::median;
use super::table::{Goal, Row, Samples, Unit};

/// Where measured commands run. It is no repository, so an attempt works in place.
pub const JOB: &str = "job";
/// Serves the usual ports, which ams relays, and [`DIRECT`], which it does not.
pub const SITE: &str = "bench.test";
pub const DIRECT: &str = "bench.test:7000";
pub const SITE_ADDRESS: &str = "203.0.113.70";
const ALLOWED: [&str; 3] = [SITE, "npm.test", "git.test"];

/// The words that put a command under each contender.
pub const BARE: &str = "";
pub const AMS: &str = "ams run --quiet --";

pub struct Rig {
    pub lab: Lab,
    quick: bool,
    with_peers: bool,
    peers_ready: OnceCell<()>,
}

impl Rig {
    pub fn new(options: &Options) -> Result<Self> {
        let lab = Lab::new();
        lab.install(&std::env::current_exe()?, "xtask");
        lab.mkdir(JOB);
        lab.site(
            SITE,
            &[SITE_ADDRESS],
            &format!("listen {SITE_ADDRESS}:7000 backlog=4096; access_log off;"),
        );
        let rig = Self {
            lab,
            quick: options.quick,
            with_peers: !options.no_peers,
            peers_ready: OnceCell::new(),
        };
        rig.policy("");
        Ok(rig)
    }

    /// Writes the usual policy, with more top-level keys.
    pub fn policy(&self, more: &str) {
        self.lab.policy(&format!(
            "network: {{allow: [{}, '{DIRECT}']}}\n{more}",
            ALLOWED.join(", ")
        ));
    }

    /// `full`, or `quick` under `--quick`.
    pub fn size<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    /// Bare, ams, and the peers unless they are left out: the table's columns, in order.
    pub fn everyone(&self) -> Vec<&'static str> {
        let mut everyone = vec![BARE, AMS];
        if self.with_peers {
            self.peers_ready
                .get_or_init(|| peers::configure(&self.lab, &ALLOWED));
            everyone.extend(PEERS.map(|peer| peer.under));
        }
        everyone
    }

    /// [`Self::turns`] for everyone. Goals rest on the first three columns, and the other peers are
    /// slow, so those get fewer rounds.
    pub fn contest(&self, rounds: usize, mut sample: impl FnMut(&str) -> f64) -> Vec<Samples> {
        let everyone = self.everyone();
        let (judged, others) = everyone.split_at(everyone.len().min(3));
        let mut columns = self.turns(rounds, judged, |under| sample(under));
        columns.extend(self.turns(rounds.min(5), others, |under| sample(under)));
        columns
    }

    /// Samples each contender in every round, after one round that only warms caches. Each round
    /// starts with the next contender, so that none always follows the same one.
    pub fn turns<T>(
        &self,
        rounds: usize,
        contenders: &[T],
        mut sample: impl FnMut(&T) -> f64,
    ) -> Vec<Samples> {
        let mut columns = vec![Samples::new(); contenders.len()];
        for round in 0..=self.size(rounds, 1) {
            for turn in round..round + contenders.len() {
                let index = turn % contenders.len();
                let value = sample(&contenders[index]);
                columns[index].extend((round > 0).then_some(value));
            }
        }
        columns
    }

    pub fn sh(&self, script: &str) -> Cmd<'_> {
        self.lab.sh(script).dir(JOB).patience(lab::PATIENCE * 5)
    }

    /// The median of the numbers that a script prints.
    pub fn number(&self, script: &str) -> f64 {
        let output = self.sh(script).run().ok();
        let numbers: Result<Vec<f64>, _> =
            output.stdout.split_whitespace().map(str::parse).collect();
        match numbers {
            Ok(numbers) if !numbers.is_empty() => median(&numbers),
            _ => panic!("expected numbers: {output}"),
        }
    }

    /// The median seconds of `runs` runs of a command, from start to exit.
    pub fn time(&self, runs: usize, command: &str) -> f64 {
        self.number(&format!("xtask probe exit {runs} {command}"))
    }

    /// The median seconds of a connection to a port that is not relayed.
    pub fn connect(&self, under: &str) -> f64 {
        self.number(&format!(
            "{under} xtask probe connect {DIRECT} {}",
            self.size(3000, 300)
        ))
    }

    /// Makes the site serve this many MiB of zeros, and returns the path.
    pub fn blob(&self, mebibytes: u64) -> Result<String> {
        let file = File::create(self.lab.publish(SITE, &mebibytes.to_string(), ""))?;
        file.set_len(mebibytes << 20)?;
        Ok(format!("/{mebibytes}"))
    }

    /// Starts `script` under a contender, and returns once it has run. The command then stays
    /// alive, as `cat`, until its input closes.
    pub fn hold(&self, under: &str, script: &str) -> Running {
        let held = self.sh(&format!(r#"exec {under} sh -ec "$0""#));
        let held = held.arg(format!("{script}; echo held; exec cat")).spawn();
        held.wait_for_stdout("held");
        held
    }

    /// The peak memory of ams's processes, after a small and then a large download in one attempt.
    pub fn memory_growth(&self, doing: &str) -> Result<Row> {
        let size = self.size(2048, 64);
        let urls = [self.blob(16)?, self.blob(size)?].map(|path| format!("https://{SITE}{path}"));
        let each = r#"while read -r url; do curl -fsS -o /dev/null "$url"; echo "got $url;"; done"#;
        let mut attempt = self.sh(&format!("exec {AMS} sh -ec '{each}'")).spawn();
        let peaks = urls.map(|url| {
            attempt.send(&format!("{url}\n"));
            attempt.wait_for_stdout(&format!("got {url};"));
            vec![self.lab.peak_memory() as f64 / 1024.0]
        });
        attempt.wait().ok();
        let measure = format!("Peak memory after {doing} {size} MiB, against 16 MiB");
        Ok(Row::new(
            measure,
            Unit::Mebibytes,
            Goal::AddsUnder(2.0),
            peaks.into(),
        ))
    }

    /// A field of `smaps_rollup`, in MiB, summed over all live processes but a held command.
    pub fn memory(&self, field: &str) -> f64 {
        let processes = self
            .lab
            .processes()
            .into_iter()
            .filter(|(_, name)| name != "cat");
        processes
            .map(|(pid, _)| lab::kibibytes(pid, "smaps_rollup", field))
            .sum::<u64>() as f64
            / 1024.0
    }

    /// Makes the lab's repository hold this many source files of about 1 KiB, in one pack.
    pub fn grow_repository(&self, files: usize) {
        self.lab.repo();
        let mut stream = "commit refs/heads/main\ncommitter Lab <lab@example.com> 0 +0000\ndata 0\nfrom refs/heads/main^0\n".to_owned();
        for number in 0..files {
            let text = source_text(number);
            stream += &format!(
                "M 644 inline src/{}/{number}.js\ndata {}\n{text}\n",
                number / 50,
                text.len()
            );
        }
        let import = self.sh("git fast-import --quiet && git reset -q --hard");
        import.dir("work").stdin(stream).run().ok();
    }
}

pub fn source_text(seed: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    (0..30)
        .map(|line| format!("exports.value{line} = {};\n", random.u64(..)))
        .collect()
}
