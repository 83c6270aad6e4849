//! What breaks around all attempts at once.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use lab::{Running, Side};
use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};

use super::api;
use super::stage::{Stage, children};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Fault {
    /// Its sessions live on. New attempts get their enforcer through sudo meanwhile.
    AgentKilled,
    AgentAndSessionsKilled,
    ApiKilled,
    ResolverStalled,
    PostgresStalled,
    DiskFull,
    /// `ams gc` runs beside the live attempts, and is killed if it is not done in time.
    Collected,
}

pub struct Servers {
    agent: Running,
    api: Running,
}

impl Servers {
    pub fn start(stage: &Stage) -> Self {
        let agent = start_agent(stage);
        let api = api::serve(stage);
        Self { agent, api }
    }
}

/// Goes through all faults in a random order, again and again, and returns how often each struck.
pub fn inflict(
    stage: &Stage,
    servers: Servers,
    random: &mut Rng,
    done: &AtomicBool,
) -> BTreeMap<Fault, usize> {
    use Fault::*;
    let mut round = [
        AgentKilled,
        AgentAndSessionsKilled,
        ApiKilled,
        ResolverStalled,
        PostgresStalled,
        DiskFull,
        Collected,
    ];
    let Servers { mut agent, mut api } = servers;
    let mut struck = BTreeMap::new();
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
                ApiKilled => {
                    assert!(api.is_alive(), "the API ended by itself: {api}");
                    drop(api);
                    sleep(brief);
                    let _with_room = stage.disk_turn.lock().unwrap();
                    api = api::serve(stage);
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
    let agent = stage.lab.daemon(Side::Client, "ams").arg("serve").spawn();
    agent.wait_for_stderr("listening");
    agent
}

fn kill_agent(stage: &Stage, mut agent: Running, with_sessions: bool) {
    assert!(agent.is_alive(), "the host agent ended by itself: {agent}");
    stage.upsets.during(|| {
        if with_sessions {
            // While it is stopped it reaps none, so no id can pass to another process.
            agent.signal(libc::SIGSTOP);
            lab::signal_all(&children(agent.pid()), SIGKILL);
        }
        drop(agent);
    });
}

/// Stops a server and its children.
fn pause(server: u32, time: Duration) {
    lab::signal_all(&[server], SIGSTOP);
    let children = children(server);
    lab::signal_all(&children, SIGSTOP);
    sleep(time);
    lab::signal_all(&children, SIGCONT);
    lab::signal_all(&[server], SIGCONT);
}

fn fill_disk(stage: &Stage, spare: u64, time: Duration) {
    let _alone = stage.disk_turn.lock().unwrap();
    stage.with_full_disk(spare, |filler| {
        for _ in 0..4 {
            sleep(time / 4);
            filler.top_up();
        }
    });
}

/// Runs `git gc --prune=now` again and again, and returns how often it got through.
pub fn prune(stage: &Stage, random: &mut Rng, done: &AtomicBool) -> usize {
    let mut pruned = 0;
    while !done.load(Ordering::Relaxed) {
        let turn = stage.prune_turn.lock().unwrap();
        pruned += usize::from(stage.git("gc --quiet --prune=now").is_some());
        drop(turn);
        sleep(Duration::from_millis(random.u64(..600)));
    }
    pruned
}
