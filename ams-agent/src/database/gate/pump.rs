//! Copies a session's bytes both ways, once it is authenticated.

use std::io;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};
use tokio::sync::Notify;
use tokio_util::io::{InspectReader, InspectWriter};

const BUFFER: usize = 32 * 1024;
/// A short statement is answered within this time, and waking a sleeping processor for the answer
/// would cost a good part of it again.
const STAY_AWAKE: Duration = Duration::from_micros(200);

pub async fn both_ways(
    client: impl AsyncRead + AsyncWrite + Unpin,
    mut server: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    let moved = Notify::new();
    let note = |_: &[u8]| moved.notify_one();
    let mut client = InspectWriter::new(InspectReader::new(client, note), note);
    let stay_awake = async {
        loop {
            moved.notified().await;
            let start = Instant::now();
            while start.elapsed() < STAY_AWAKE {
                // The client or the server may need this processor.
                std::thread::yield_now();
                tokio::task::yield_now().await;
            }
        }
    };
    tokio::select! {
        biased;
        copied = copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER, BUFFER) => copied.map(drop),
        never = stay_awake => never,
    }
}
