//! A Docker engine of the lab's own, on the client's side.

use std::path::PathBuf;

use lab::{Cmd, Lab, Running, Side};
use serde_json::json;

/// Docker's networks come from the lab's own ranges, clear of its servers.
const DEFAULT_BRIDGE: &str = "203.0.113.129/26";
const OTHER_BRIDGES: &str = "203.0.113.192/26";

pub struct Engine<'lab> {
    lab: &'lab Lab,
    socket: PathBuf,
    daemon: Running,
}

impl<'lab> Engine<'lab> {
    pub fn start(lab: &'lab Lab) -> Self {
        let programs = lab::tools::cache().join("docker/files");
        let is_there = programs.exists();
        assert!(
            is_there,
            "no {}: run `cargo xtask test`",
            programs.display()
        );
        lab.expose(programs, "docker");
        let socket = lab.path("docker.sock");
        let settings = json!({
            "hosts": [format!("unix://{}", socket.display())],
            "data-root": lab.path("docker"),
            "bip": DEFAULT_BRIDGE,
            "default-address-pools": [{"base": OTHER_BRIDGES, "size": 28}],
            // The lab has no systemd to ask.
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
        });
        // In the lab's /etc, so that no setting of this machine's applies.
        lab.write_system("/etc/docker/daemon.json", &settings.to_string());
        // In a cgroup namespace, Docker can touch only the lab's part of the tree. containerd
        // would make a directory in /opt.
        let start = "set -e; umount -R /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup
            mkdir /sys/fs/cgroup/engine; echo 0 > /sys/fs/cgroup/engine/cgroup.procs
            mount -t overlay -o lowerdir=opt/docker/usr:/usr none /usr
            mkdir /run/bin; ln -s /usr/sbin/xtables-nft-multi /run/bin/iptables
            mount -t tmpfs none /opt
            PATH=/run/bin:$PATH exec dockerd";
        let daemon = lab.daemon(Side::Client, "unshare").dir("");
        let daemon = daemon.args(["--mount", "--cgroup", "sh", "-c", start]);
        // Or it would load its AppArmor profile into the kernel, which is not the lab's.
        let daemon = daemon.env("container", "lab").spawn();
        daemon.wait_for_stderr("API listen on");
        Self {
            lab,
            socket,
            daemon,
        }
    }

    /// A script of root's in the lab's top directory, whose `docker` is this engine's.
    pub fn sh(&self, script: &str) -> Cmd<'lab> {
        let script = format!("set -e; PATH=$PWD/opt/docker/usr/bin:$PATH\n{script}");
        (self.lab.sh(&script).user(0).dir(""))
            .env("DOCKER_HOST", format!("unix://{}", self.socket.display()))
    }
}

impl Drop for Engine<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.daemon);
        }
    }
}
