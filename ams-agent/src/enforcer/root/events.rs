//! Carries the kernel's decisions from the ring buffer to the supervisor.

use std::collections::HashMap;
use std::fs;
use std::os::fd::{AsFd, BorrowedFd};

use ams_ebpf_common::{Event, Process};
use aya::maps::{MapData, PerCpuArray, RingBuf};

use crate::enforcer::protocol::{self, BATCH, Events};

/// More than the ring holds, so one pass empties it unless a flood refills it.
const MAX_PER_PASS: usize = 8192;

pub struct Ring {
    ring: RingBuf<MapData>,
    dropped_by_kernel: PerCpuArray<MapData, u64>,
    dropped_here: u64,
    dropped_reported: u64,
}

impl Ring {
    pub fn new(ring: RingBuf<MapData>, dropped_by_kernel: PerCpuArray<MapData, u64>) -> Self {
        Self {
            ring,
            dropped_by_kernel,
            dropped_here: 0,
            dropped_reported: 0,
        }
    }

    pub fn forward(&mut self, socket: BorrowedFd) {
        let mut counted = self.drain();
        for (event, _) in &mut counted {
            name_by_process(&mut event.origin.process);
        }
        for batch in counted.chunks(BATCH) {
            self.send(socket, batch);
        }
        if self.dropped() > self.dropped_reported {
            self.send(socket, &[]);
        }
    }

    /// Like decisions become one with a count, in order of first sight.
    fn drain(&mut self) -> Vec<(Event, u32)> {
        let (mut counted, mut places) = (Vec::new(), HashMap::new());
        for _ in 0..MAX_PER_PASS {
            let Some(item) = self.ring.next() else { break };
            if let Ok(event) = bytemuck::try_pod_read_unaligned::<Event>(&item) {
                let place = *places.entry(event).or_insert_with(|| {
                    counted.push((event, 0));
                    counted.len() - 1
                });
                counted[place].1 += 1;
            }
        }
        counted
    }

    fn send(&mut self, socket: BorrowedFd, batch: &[(Event, u32)]) {
        let dropped = self.dropped();
        let events = Events {
            counted: batch.to_vec(),
            dropped: dropped.saturating_sub(self.dropped_reported),
        };
        match protocol::send(socket, &events, &[]) {
            Ok(()) => self.dropped_reported = dropped,
            Err(_) => self.dropped_here += batch.iter().map(|e| u64::from(e.1)).sum::<u64>(),
        }
    }

    fn dropped(&self) -> u64 {
        let by_kernel = self.dropped_by_kernel.get(&0, 0);
        by_kernel.map_or(0, |counts| counts.iter().sum()) + self.dropped_here
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }
}

/// The kernel gives the thread's name, such as `libuv-worker`; the process's says more.
/// In a pid namespace the kernel's number means another process, so the thread's name stays.
pub fn name_by_process(process: &mut Process) {
    const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
    static NUMBERS_AGREE: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        rustix::fs::stat("/proc/self/ns/pid").is_ok_and(|ns| ns.st_ino == INITIAL_PID_NAMESPACE)
    });
    if *NUMBERS_AGREE && let Ok(name) = fs::read(format!("/proc/{}/comm", process.pid)) {
        process.name = [0; 16];
        for (slot, byte) in process.name.iter_mut().zip(name.trim_ascii_end()) {
            *slot = *byte;
        }
    }
}
