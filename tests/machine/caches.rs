//! Compiler caches and their daemons, and caches that attempts share.

use crate::{inside, lab, outside, side_by_side};

const COMPILE: &str = "sccache cc -c main.c -o main.o; cc main.o -o main; ./main";

#[test]
fn sccache_works_outside_and_in_two_attempts_at_once() {
    let lab = lab();
    lab.commit(&[
        (".gitignore", "main\n*.o\n"),
        (
            "main.c",
            "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n",
        ),
    ]);
    let mut running = lab
        .attempt(
            "",
            &format!("set -e; {COMPILE}; read go; {COMPILE}; sccache -s"),
        )
        .spawn();
    running.wait_for_stdout("built");
    assert_eq!(
        outside(
            &lab,
            &format!("sccache --start-server > /dev/null 2>&1; {COMPILE}")
        ),
        "built"
    );
    running.send("go\n");
    running.wait().ok().nothing_denied();
    for run in side_by_side(&lab, "", COMPILE) {
        run.prints("built").nothing_denied();
    }
    let hits = inside(
        &lab,
        "",
        &format!("{COMPILE}; sccache -s | awk '/^Cache hits  / {{ print $3 }}'"),
    );
    assert_eq!(hits.text(), "built\n1");
    assert_eq!(
        outside(
            &lab,
            &format!("{COMPILE}; sccache --stop-server > /dev/null")
        ),
        "built"
    );
}

#[test]
fn ccache_hits_in_the_next_attempt_since_the_path_is_the_same() {
    let lab = lab();
    lab.commit(&[("main.c", "int main(void) {}\n")]);
    let script = "ccache cc -g -c $PWD/main.c -o /tmp/main.o; ccache --print-stats | awk '/cache_hit/ { hits += $2 } END { print hits }'";
    assert_eq!(
        [
            inside(&lab, "", script).text(),
            inside(&lab, "", script).text()
        ],
        ["0", "1"]
    );
    assert_eq!(outside(&lab, script), "0");
}

#[test]
fn attempts_that_share_cargos_downloads_share_its_lock() {
    let lab = lab();
    let mut holder = lab
        .attempt(
            "",
            "flock ~/.cargo/.package-cache sh -c 'echo held; read go'",
        )
        .spawn();
    holder.wait_for_stdout("held");
    inside(&lab, "", "no flock --nonblock ~/.cargo/.package-cache true");
    holder.send("go\n");
    holder.wait().ok();
}
