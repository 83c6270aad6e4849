//! Plants a fault of each kind, since an audit that cannot count would report zeros too.

use std::net::UdpSocket;
use std::time::Duration;

use lab::Side;
use lab::hosts::OTHER;

use super::audit::{self, Findings};
use super::cli;
use super::merge::Review;
use super::plan::{End, Mishap, Plan, Start, Work};
use super::power::Cut;
use super::stage::Stage;
use super::trial::Trial;

/// Returns what the audit finds beyond the `known` findings, and a cut that has lost an edit.
pub fn plant(stage: &Stage, known: &Findings) -> (Findings, Cut) {
    let ended = |name| {
        let mut trial = Trial::new(plan(name, Work::Edit, Duration::ZERO), stage);
        cli::attempt(stage, &mut trial, None);
        assert!(trial.was_reported_saved(), "{trial}");
        trial
    };
    let git = |words: &str| stage.git_command(words).run().ok().text();

    // The branch gains a file between the review and the merge.
    let (merged, mut tampered) = (ended("planted-merge"), ended("planted-edit"));
    let review = Review::of(stage, &merged.id());
    let both = git(&format!(
        "merge-tree --write-tree {} {}",
        merged.branch(),
        tampered.branch()
    ));
    let more = git(&format!(
        "commit-tree -m more -p {} {both}",
        merged.branch()
    ));
    git(&format!("branch --force {} {more}", merged.branch()));
    let landed = review.command(stage).run();
    let merge = review.finish(stage, Mishap::None, landed);

    git(&format!("branch --force {0} {0}^", tampered.branch()));
    stage.disk.sync(&stage.lab);
    let cut = Cut::now(stage, std::slice::from_ref(&tampered), &[], None);
    // The record now tells of another end than the planned one.
    tampered.plan.code += 1;
    tampered.hung = true;

    stage.lab.on(Side::Client, || {
        let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
        socket.send_to(b"stray", (OTHER, 9)).unwrap();
    });
    // An attempt that is left running has one leftover of each kind.
    let left = Trial::new(
        plan("planted-leftover", Work::Migrate, lab::PATIENCE),
        stage,
    );
    let mut running = cli::launch(stage, &left, None);
    left.wait_until_ready(stage, || running.is_alive());
    let broken = stage.repository().join(".git/refs/tags/planted");
    stage.lab.on(Side::Client, || {
        std::fs::write(broken, format!("{:040}\n", 1)).unwrap()
    });

    let mut found = audit::run(stage, &[tampered], &[merge], Duration::ZERO);
    for (kind, findings) in &mut found {
        findings.retain(|finding| !known[kind].contains(finding));
    }
    stage.lab.ams("stop planted-leftover").run();
    running.wait();
    (found, cut)
}

fn plan(name: &str, work: Work, linger: Duration) -> Plan {
    Plan {
        name: name.to_owned(),
        start: Start::Head,
        end: End::Exit,
        code: 0,
        delay: Duration::ZERO,
        from_launch: false,
        is_merged: false,
        work,
        linger,
    }
}
