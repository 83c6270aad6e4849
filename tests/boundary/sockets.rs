//! Unix sockets: the attempt's own, and the host's.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use lab::{Lab, Side};

use crate::support::{Mounts, in_every_setting, landlock_abi};

fn serve(lab: &Lab, path: &str) -> UnixListener {
    lab.on(Side::Client, || {
        let listener = UnixListener::bind(path).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o777)).unwrap();
        listener.set_nonblocking(true).unwrap();
        listener
    })
}

fn connections(lab: &Lab, sockets: &str) -> String {
    let deep = lab.mkdir(["a-deep-directory"; 8].join("/"));
    let run = lab.ams(&format!(
        "run --run-id {} -- perl -e",
        "long-".repeat(20) + "id"
    ));
    run.arg(include_str!("programs/unix.pl"))
        .words(sockets)
        .env("AMS_STATE_DIR", deep)
        .run()
        .ok()
        .text()
}

#[test]
fn kernel_own_sockets_work_and_the_hosts_open_only_when_listed() {
    in_every_setting(|lab, mounts| {
        let outside = ["/run/daemon.sock", "/tmp/agent.sock"].map(|path| serve(lab, path));
        let sockets = "own /run/daemon.sock /tmp/agent.sock";
        // With neither a namespace nor a Landlock that knows sockets, it is all or none.
        let all_or_none = mounts == Mounts::Shared && landlock_abi() < 9;
        let own = if all_or_none { "closed" } else { "open" };
        assert_eq!(connections(lab, sockets), format!("{own} closed closed"));
        assert!(outside.iter().all(|listener| listener.accept().is_err()));

        lab.policy(&format!(
            "files: {{unix_sockets: [/run/daemon.sock], any_unix_socket: {all_or_none}}}"
        ));
        let unlisted = if all_or_none { "open" } else { "closed" };
        assert_eq!(connections(lab, sockets), format!("open open {unlisted}"));
        assert!(outside[0].accept().is_ok());
    });
}

#[test]
fn kernel_the_hosts_abstract_sockets_are_closed_from_6_12() {
    let lab = Lab::new();
    let address = SocketAddr::from_abstract_name("display").unwrap();
    let _listener = lab.on(Side::Client, || UnixListener::bind_addr(&address).unwrap());
    let expected = if landlock_abi() >= 6 {
        "open closed"
    } else {
        "open open"
    };
    assert_eq!(connections(&lab, "own @display"), expected);
}

#[test]
fn kernel_starting_in_tmp_opens_none_of_its_sockets() {
    let lab = Lab::new();
    let agent = serve(&lab, "/tmp/agent.sock");
    let run = lab.sh(r#"cd /tmp && ams run -- perl -e "$0" own /tmp/agent.sock"#);
    run.arg(include_str!("programs/unix.pl"))
        .run()
        .ok()
        .prints("open closed");
    assert!(agent.accept().is_err());
}
