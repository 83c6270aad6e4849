//! Work that is shared among threads.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// How many threads are worth keeping busy.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, |cores| usize::from(cores).min(8))
}

/// Gives each share a thread of its own. This thread does the first, and any for which none can be
/// had.
pub fn map<S: Sync, T: Send>(shares: &[S], work: impl Fn(&S) -> T + Sync) -> Vec<T> {
    let Some((first, others)) = shares.split_first() else {
        return Vec::new();
    };
    let work = &work;
    thread::scope(|scope| {
        let start = |share| thread::Builder::new().spawn_scoped(scope, move || work(share));
        let threads = Vec::from_iter(others.iter().map(start));
        let mut results = vec![work(first)];
        for (share, thread) in others.iter().zip(threads) {
            results.push(match thread {
                Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
                Err(_) => work(share),
            });
        }
        results
    })
}

/// For items of unequal cost: each thread takes the next when it is free. The results are in no order.
pub fn map_each<I: Sync, T: Send>(
    items: &[I],
    threads: usize,
    work: impl Fn(&I) -> T + Sync,
) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let take = || items.get(next.fetch_add(1, Ordering::Relaxed));
    let shares = vec![(); threads.min(items.len())];
    let results = map(&shares, |()| {
        Vec::from_iter(std::iter::from_fn(take).map(&work))
    });
    results.into_iter().flatten().collect()
}

/// Does `other` on a new thread meanwhile.
pub fn join<A, B: Send>(own: impl FnOnce() -> A, other: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|scope| {
        let other = scope.spawn(other);
        let own = own();
        let other = other.join().unwrap_or_else(|panic| resume_unwind(panic));
        (own, other)
    })
}
