//! Leaving an agent, coming back to it, and answering it from another terminal.

use crate::claude_user;

#[test]
fn claude_is_left_and_attached_again_and_its_tool_call_waits_for_a_key_in_watch() {
    let (lab, _api) = claude_user();
    let _site = lab::Witness::on(&lab, "other.test", &[lab::hosts::OTHER], |_| {
        lab::Reply::new(200, "fetched at last\n")
    });
    lab.on_terminal("ams run --detach --ask --run-id r --preset claude -- claude")
        .wait()
        .ok();
    let mut first = lab.on_terminal("ams attach");
    first.wait_for(&["esc to decline"]);
    // A key that comes too soon after the dialog is lost.
    lab::wait_until("the dialog to close", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        let is_open = first.screen().contains("esc to decline");
        if is_open {
            first.press("\x1b");
        }
        !is_open
    });
    first.wait_for(&["for shortcuts", "shift+tab"]);
    first.enter("fetch «curl -sS https://other.test | tee page»");
    lab::wait_until("the notification", || {
        first
            .drawn()
            .contains("\x1b]9;ams: waiting for you: curl wanted other.test")
    });
    assert!(!first.screen().contains("waiting for you"), "{first}");
    first.press("\x1d");
    first.wait().ok().prints("r-a1 goes on");

    let mut second = lab.on_terminal("ams attach r");
    second.wait_for(&["fetch «curl"]);
    let mut watch = lab.on_terminal_of((80, 24), "ams watch");
    watch.wait_for(&["waiting for you: 1"]);
    watch.press("a");
    second.wait_for(&["all done"]);
    second.enter("/exit");
    second.wait().ok();
    assert_eq!(lab.git(["show", "ams/r-a1:page"]), "fetched at last");
}
