//! The two loopback ports that the kernel redirects to.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::io::Errno;
use socket2::{Domain, Socket, Type};

/// How often to look for a port number that is free in both families.
const TRIES: usize = 32;
const BACKLOG: i32 = 4096;
/// Room for a burst of queries while the supervisor is busy.
const DATAGRAM_BUFFER: usize = 1024 * 1024;

pub struct Sockets {
    pub(super) tcp: Port,
    pub(super) udp: Port,
}

/// One number on 127.0.0.1 and, where the machine has it, on `::1`.
pub(super) struct Port {
    pub number: u16,
    pub sockets: Vec<Socket>,
}

impl Sockets {
    pub fn bind() -> io::Result<Self> {
        Ok(Self {
            tcp: Port::bind(Type::STREAM)?,
            udp: Port::bind(Type::DGRAM)?,
        })
    }

    pub fn tcp_port(&self) -> u16 {
        self.tcp.number
    }

    pub fn udp_port(&self) -> u16 {
        self.udp.number
    }
}

impl Port {
    fn bind(kind: Type) -> io::Result<Self> {
        for _ in 0..TRIES {
            let v4 = open(kind, Ipv4Addr::LOCALHOST.into(), 0)?;
            let number = v4.local_addr()?.as_socket().map_or(0, |bound| bound.port());
            let sockets = match open(kind, Ipv6Addr::LOCALHOST.into(), number) {
                Ok(v6) => vec![v4, v6],
                Err(error) => match Errno::from_io_error(&error) {
                    Some(Errno::ADDRINUSE) => continue,
                    Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT) => vec![v4],
                    _ => return Err(error),
                },
            };
            return Ok(Self { number, sockets });
        }
        Err(Errno::ADDRINUSE.into())
    }
}

fn open(kind: Type, address: IpAddr, port: u16) -> io::Result<Socket> {
    let address = SocketAddr::new(address, port);
    let socket = Socket::new(Domain::for_address(address), kind.nonblocking(), None)?;
    socket.bind(&address.into())?;
    if kind == Type::STREAM {
        // Accepted sockets inherit these.
        socket.set_tcp_nodelay(true)?;
        // Loopback has no congestion, and where BBR is the default, its pacing slows a download by a
        // fifth. Every kernel has Reno, but an administrator may reserve it.
        let _ = socket.set_tcp_congestion(b"reno");
        socket.listen(BACKLOG)?;
    } else {
        socket.set_recv_buffer_size(DATAGRAM_BUFFER)?;
    }
    Ok(socket)
}
