//! Real runc containers, whose only link to the host agent is its socket.

use std::os::unix::fs::symlink;

use lab::{Cmd, Lab, Side};
use serde_json::{Value, json};

use crate::server::start_agent;

/// An image, at `image/`, with this machine's programs and ams.
fn build_image(lab: &Lab) {
    for directory in ["home/dev", "work", "tmp", "opt/bin"] {
        lab.mkdir(format!("image/{directory}"));
    }
    for name in ["bin", "sbin", "lib", "lib64"] {
        symlink(format!("usr/{name}"), lab.path("image").join(name)).unwrap();
    }
    lab.write("image/etc/passwd", "dev:x:1000:1000::/home/dev:/bin/sh\n");
    let copy =
        "cp -L --parents /etc/resolv.conf /etc/hosts /etc/nsswitch.conf $NODE_EXTRA_CA_CERTS image
        cp -a --parents /etc/alternatives image; cp opt/bin/ams image/opt/bin";
    lab.sh(copy).dir("").run().ok();
}

/// The calls of ams's that Docker's default profile refuses.
fn like_dockers_seccomp() -> Value {
    let refused = [
        "bpf",
        "mount",
        "pivot_root",
        "setns",
        "unshare",
        "umount2",
        "pidfd_getfd",
    ];
    let new_user = libc::CLONE_NEWUSER;
    let flag =
        json!({"index": 0, "value": new_user, "valueTwo": new_user, "op": "SCMP_CMP_MASKED_EQ"});
    json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": refused, "action": "SCMP_ACT_ERRNO"},
        {"names": ["clone"], "action": "SCMP_ACT_ERRNO", "args": [flag]},
        {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": libc::ENOSYS},
    ]})
}

/// Runs `script` in the image as uid 1000 without capabilities, on the client's network. A `bare`
/// container has only what `image/` holds.
pub fn container<'a>(lab: &'a Lab, words: &[&str], bare: bool) -> Cmd<'a> {
    let bind = |path| json!({"destination": path, "source": path, "options": ["rbind", "ro"]});
    let mut mounts = vec![
        json!({"destination": "/proc", "type": "proc"}),
        json!({"destination": "/dev", "type": "tmpfs", "options": ["mode=755"]}),
        bind("/run/ams"),
    ];
    mounts.extend((!bare).then(|| bind("/usr")));
    let namespaces = ["pid", "mount", "ipc", "uts", "cgroup"].map(|kind| json!({"type": kind}));
    let config = json!({
        "ociVersion": "1.0.2",
        "root": {"path": "image"},
        "mounts": mounts,
        "process": {
            "args": words, "cwd": "/work", "user": {"uid": 1000, "gid": 1000},
            "env": [
                format!("PATH=/home/dev/wrappers:/opt/bin:{}", lab::SYSTEM_PATH),
                format!("NODE_EXTRA_CA_CERTS={}", lab::CA_BUNDLE),
            ],
            "capabilities": {}, "noNewPrivileges": true,
        },
        "linux": {"namespaces": namespaces, "cgroupsPath": "/container", "seccomp": like_dockers_seccomp()},
    });
    lab.write("config.json", config.to_string());
    // runc wants cgroup2 there. In a cgroup namespace, it can touch only the lab's part of the tree.
    let run =
        "umount -R /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup && exec runc run test";
    (lab.cmd("unshare").user(0).dir("")).args(["--mount", "--cgroup", "sh", "-c", run])
}

#[test]
fn a_node_parent_in_a_container_keeps_its_network_while_its_child_is_confined() {
    let lab = Lab::as_user();
    lab.web();
    let _agent = start_agent(&lab);
    build_image(&lab);
    lab.write("image/etc/ams/policy.yaml", "network: {allow: [api.test]}");
    lab.write(
        "image/opt/bin/claude",
        concat!("#!/usr/bin/env node\n", include_str!("parent.js")),
    );
    let script = "ams shim install ~/wrappers claude && exec node /opt/bin/claude parent";
    let seen = container(&lab, &["sh", "-c", script], false)
        .run()
        .ok()
        .json();
    let reaching = |all: bool| json!({"uid": 1000, "capabilities": "0", "allowed": true, "unlisted": all, "byAddress": all});
    assert_eq!(
        seen,
        json!({"child": reaching(false), "parent": reaching(true)})
    );
    let hits = lab.hits("other.test");
    assert!(!hits.is_empty() && hits.iter().all(|hit| hit.uri == "/?parent"));
    assert_eq!(lab.read("image/work/edited"), "by the child");
    lab.assert_clean();
}

#[test]
fn names_resolve_through_the_containers_translated_resolver() {
    let lab = Lab::as_user();
    let _agent = start_agent(&lab);
    let cache = lab.tcp(Side::Server, "198.51.100.13:6379");
    // As Docker does it: nothing listens on port 53.
    let resolver = "-k -C /dev/null --pid-file -R -h -z -a 127.0.0.11 -p 40053 --local=/test/ \
        --host-record=cache.test,198.51.100.13 --host-record=other.test,198.51.100.99";
    (lab.daemon(Side::Client, "dnsmasq").words(resolver)).serve("127.0.0.11:40053");
    let translation = "table ip nat { chain out { type nat hook output priority -100;
        ip daddr 127.0.0.11 meta l4proto { tcp, udp } th dport 53 dnat to 127.0.0.11:40053; }; }";
    (lab.daemon(Side::Client, "nft").arg(translation))
        .run()
        .ok();
    build_image(&lab);
    lab.write(
        "image/etc/resolv.conf",
        "nameserver 127.0.0.11\noptions ndots:0\n",
    );
    let script = r#"mkfifo inside outside
        ams run --allow cache.test:6379 -- bash -c 'getent hosts other.test || echo unlisted
            exec 3<> /dev/tcp/cache.test/6379; echo PING >&3; head -n 1 <&3; echo > inside; cat outside' &
        cat inside > /dev/null; echo during $(getent hosts other.test); : > outside
        wait $! && echo after $(getent hosts other.test)"#;
    let out = container(&lab, &["sh", "-c", script], false).run().ok();
    (out.prints("unlisted\n").prints("PING\n"))
        .prints("during 198.51.100.99 other.test\n")
        .prints("after 198.51.100.99 other.test\n");
    assert_eq!(cache.arrivals(), 1);
    assert!(!lab.was_queried("cache.test"));
}
