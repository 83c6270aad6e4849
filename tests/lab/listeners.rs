//! Plain TCP and UDP servers that count what arrives.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::{Lab, Side};

/// A server, which stops accepting when this is dropped.
#[must_use = "the server stops when this is dropped"]
pub struct Listener {
    pub address: SocketAddr,
    socket: OwnedFd,
    state: Arc<State>,
    thread: Option<std::thread::JoinHandle<()>>,
}

#[derive(Default)]
struct State {
    arrivals: AtomicUsize,
    stopped: AtomicBool,
}

impl Lab {
    /// A TCP server that echoes until its client has finished sending. Port 0 picks a free one.
    pub fn tcp(&self, side: Side, address: &str) -> Listener {
        self.tcp_with(side, address, |stream| {
            io::copy(&mut &stream, &mut &stream).ok();
        })
    }

    /// A TCP server that gives each connection to `serve`, on a thread of its own on `side`.
    pub fn tcp_with(
        &self,
        side: Side,
        address: &str,
        serve: impl Fn(TcpStream) + Send + Sync + 'static,
    ) -> Listener {
        let socket = self.on(side, || TcpListener::bind(address)).expect(address);
        rustix::net::listen(&socket, 4096).unwrap();
        let (local, copy) = (socket.local_addr().unwrap(), socket.try_clone().unwrap());
        let serve = Arc::new(serve);
        self.listener(side, local, copy.into(), move |state| {
            if let Ok((stream, _)) = socket.accept() {
                state.arrivals.fetch_add(1, Ordering::SeqCst);
                let serve = Arc::clone(&serve);
                std::thread::spawn(move || serve(stream));
            }
        })
    }

    /// A UDP server that echoes.
    pub fn udp(&self, side: Side, address: &str) -> Listener {
        let socket = self.on(side, || UdpSocket::bind(address)).expect(address);
        let (local, copy) = (socket.local_addr().unwrap(), socket.try_clone().unwrap());
        self.listener(side, local, copy.into(), move |state| {
            let mut buffer = [0; 2048];
            let received =
                rustix::net::recvfrom(&socket, &mut buffer, rustix::net::RecvFlags::empty());
            if let Ok((count, _, Some(peer))) = received {
                state.arrivals.fetch_add(1, Ordering::SeqCst);
                socket
                    .send_to(&buffer[..count], SocketAddr::try_from(peer).unwrap())
                    .ok();
            }
        })
    }

    fn listener(
        &self,
        side: Side,
        address: SocketAddr,
        socket: OwnedFd,
        step: impl Fn(&State) + Send + 'static,
    ) -> Listener {
        let state = Arc::<State>::default();
        let shared = Arc::clone(&state);
        let thread = self.thread(side, move || {
            while !shared.stopped.load(Ordering::SeqCst) {
                step(&shared);
            }
        });
        Listener {
            address,
            socket,
            state,
            thread: Some(thread),
        }
    }
}

impl Listener {
    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// How many connections or datagrams it has taken. One that got an answer is counted.
    pub fn arrivals(&self) -> usize {
        self.state.arrivals.load(Ordering::SeqCst)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::SeqCst);
        // This wakes the blocked thread, even where it reports an unconnected socket.
        rustix::net::shutdown(&self.socket, rustix::net::Shutdown::Both).ok();
        self.thread.take().map(std::thread::JoinHandle::join);
    }
}
