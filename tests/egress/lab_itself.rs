//! The lab without ams. If these fail, no other result means anything.

use lab::hosts::{OTHER, OTHER6};
use lab::{Lab, Reply, Side};

#[test]
fn lab_serves_and_counts_on_both_families() {
    let lab = Lab::new();
    lab.web();
    let wire = lab.wire();
    lab.sh("curl -4sS https://other.test && curl -6sS http://other.test")
        .run()
        .ok();
    assert_eq!(lab.hits("other.test").len(), 2);
    assert!(lab.was_queried("other.test") && !lab.was_queried("api.test"));
    assert!(wire.packets_to(&format!("{OTHER}:443")) > 0 && wire.packets_to(OTHER6) > 0);
    wire.assert_silent(&[&format!("{OTHER}:80")]);
}

#[test]
fn lab_has_a_user_with_sudo_and_leaves_nothing() {
    let lab = Lab::as_user();
    assert_eq!(
        lab.sh("id -un; sudo id -un").run().ok().stdout,
        "dev\nroot\n"
    );
    let _udp = lab.udp(Side::Server, "[2001:db8::77]:7");
    let _api = lab.mock("mock.test", &["203.0.113.7"], |request| {
        match &*request.path {
            "/drop" => Reply::hang_up(),
            _ => Reply::new(200, request.body),
        }
    });
    lab.sh("curl -sS -d echo https://mock.test")
        .run()
        .ok()
        .prints("echo");
    lab.sh("curl -sS --http1.1 https://mock.test/drop")
        .run()
        .exits(52);
    lab.forge("acme/shop.git");
    for url in [
        "https://git.test/",
        "git@git.test:",
        "ssh://git@git.test:2222/",
    ] {
        lab.sh(&format!(
            "git push {url}acme/shop.git main:new && git push {url}acme/shop.git :new"
        ))
        .run()
        .ok();
    }
    lab.sh("setsid sleep 600 > /dev/null 2>&1 &").run().ok();
    assert_eq!(lab.processes().len(), 1);
    let (files, cgroup) = (lab.work(), lab.cgroup());
    drop(lab);
    assert!(!files.exists() && !cgroup.exists());
}
