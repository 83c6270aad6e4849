//! Interactive use, on a real pseudo-terminal.

use lab::Lab;

use crate::support::in_every_setting;

fn play(lab: &Lab, scene: &str) {
    let user = lab
        .cmd("python3")
        .args(["-Ic", include_str!("programs/terminal.py"), scene]);
    user.run().ok();
    lab.assert_clean();
}

#[test]
fn keys_resizes_and_one_interrupt_reach_the_command() {
    in_every_setting(|lab, _| play(lab, "keys"));
}

#[test]
fn a_job_can_be_suspended_and_brought_back() {
    play(&Lab::as_user(), "jobs");
}

#[test]
fn the_terminal_is_restored_when_a_process_of_ams_is_killed() {
    play(&Lab::new(), "killed");
    play(&Lab::new(), "supervisor_killed");
}
