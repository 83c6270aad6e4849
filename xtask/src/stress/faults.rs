//! What breaks around all attempts at once.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use lab::{Running, Side};
use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};

use super::stage::{Stage, children, signal};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Fault {
    /// Its sessions live on. New attempts get their enforcer through sudo meanwhile.
    AgentKilled,
    AgentAndSessionsKilled,
    ResolverStalled,
    PostgresStalled,
    DiskFull,
    /// `ams gc` runs beside the live attempts, and is killed if it is not done in time.
    Collected,
}

/// Goes through all faults in a random order, again and again, and returns how often each struck.
pub fn inflict(stage: &Stage, random: &mut Rng, done: &AtomicBool) -> BTreeMap<Fault, usize> {
    use Fault::*;
    let mut round = [
        AgentKilled,
        AgentAndSessionsKilled,
        ResolverStalled,
        PostgresStalled,
        DiskFull,
        Collected,
    ];
    let (mut agent, mut struck) = (start_agent(stage), BTreeMap::new());
    loop {
        random.shuffle(&mut round);
        for fault in round {
            sleep(Duration::from_millis(random.u64(200..1200)));
            if done.load(Ordering::Relaxed) {
                return struck;
            }
            let brief = Duration::from_millis(random.u64(50..1000));
            // Some stalls outlast a client's patience.
            let stall = if random.u8(..8) == 0 {
                brief + Duration::from_secs(6)
            } else {
                brief
            };
            match fault {
                AgentKilled | AgentAndSessionsKilled => {
                    kill_agent(stage, agent, fault == AgentAndSessionsKilled);
                    sleep(brief);
                    agent = start_agent(stage);
                }
                ResolverStalled => pause(stage.lab.dns_pid(), stall),
                PostgresStalled => {
                    let postmaster = stage.server.sh(r#"head -1 "$PGDATA/postmaster.pid""#);
                    stage
                        .stalls
                        .during(|| pause(postmaster.parse().unwrap(), stall));
                }
                DiskFull => fill_disk(stage, random.u64(..4) * 16_384, brief),
                Collected => {
                    let _killed_when_dropped = stage.lab.ams("gc").spawn();
                    sleep(brief * 2);
                }
            }
            *struck.entry(fault).or_default() += 1;
            // Empties the tap's buffer.
            stage.wire.packets();
        }
    }
}

fn start_agent(stage: &Stage) -> Running {
    stage.lab.daemon(Side::Client, "ams").arg("serve").spawn()
}

fn kill_agent(stage: &Stage, mut agent: Running, with_sessions: bool) {
    assert!(agent.is_alive(), "the host agent ended by itself: {agent}");
    stage.upsets.during(|| {
        if with_sessions {
            // While it is stopped it reaps none, so no id can pass to another process.
            agent.signal(libc::SIGSTOP);
            signal(&children(agent.pid()), SIGKILL);
        }
        drop(agent);
    });
}

/// Stops a server and its children.
fn pause(server: u32, time: Duration) {
    signal(&[server], SIGSTOP);
    let children = children(server);
    signal(&children, SIGSTOP);
    sleep(time);
    signal(&children, SIGCONT);
    signal(&[server], SIGCONT);
}

/// Leaves `spare` bytes, so that writes fail at varying steps.
fn fill_disk(stage: &Stage, spare: u64, time: Duration) {
    let path = stage.disk.join("filler");
    let fill = || {
        let mut filler = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .unwrap();
        let mut top_up = || {
            let error = io::copy(&mut io::repeat(0).take(1 << 28), &mut filler).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::StorageFull);
            let size = filler.metadata().unwrap().len();
            filler.set_len(size.saturating_sub(spare)).unwrap();
        };
        for _ in 0..4 {
            top_up();
            sleep(time / 4);
        }
        fs::remove_file(&path).unwrap();
    };
    stage.upsets.during(|| stage.lab.on(Side::Client, fill));
}
