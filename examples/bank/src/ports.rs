//! The ports of the three services and the three wires.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};

use tokio::net::TcpSocket;

use crate::{PROVIDERS, SERVICES, position};

pub struct Ports {
    pub(crate) numbers: [u16; 6],
    /// The address that the services listen on, and the host that has the wires.
    pub hosts: [String; 2],
    /// The ports of the services that were chosen. With none, all are served.
    chosen: [Option<u16>; 3],
    /// Where a provider is reached, if not at its wire.
    providers: [Option<String>; 3],
    _reserved: Vec<Reserved>,
}

/// A free TCP port on loopback, for someone to listen on later.
///
/// It lies below the range that the system hands out by itself, and the UDP port of the same
/// number is held meanwhile, so that no one else who picks ports this way takes it.
pub struct Reserved {
    pub port: u16,
    _token: UdpSocket,
}

impl Reserved {
    pub fn any() -> io::Result<Self> {
        let attempt = |_| {
            let port = fastrand::u16(20_000..32_000);
            let _token = UdpSocket::bind(("127.0.0.1", port)).ok()?;
            probe(port).ok().map(|()| Self { port, _token })
        };
        (0..1000).find_map(attempt).ok_or_else(|| io::Error::other("no free port on 127.0.0.1"))
    }
}

/// Binds without listening. A process that another thread is starting holds a copy of the socket
/// for a moment, and a listening one would keep the port from its new owner.
fn probe(port: u16) -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    // On Windows this would let it bind a port that is listened on.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())
}

fn loopback() -> [String; 2] {
    ["127.0.0.1"; 2].map(String::from)
}

impl Ports {
    /// Those that the project names.
    pub fn usual() -> Self {
        Self {
            numbers: [8101, 8102, 8103, 9102, 9103, 9104],
            hosts: loopback(),
            chosen: Default::default(),
            providers: Default::default(),
            _reserved: Vec::new(),
        }
    }

    pub fn free() -> io::Result<Self> {
        let reserved: Vec<Reserved> = (0..6).map(|_| Reserved::any()).collect::<io::Result<_>>()?;
        Ok(Self {
            numbers: std::array::from_fn(|at| reserved[at].port),
            _reserved: reserved,
            ..Self::usual()
        })
    }

    /// Serves a service on this port. Those that are never chosen so are then left out.
    pub fn choose(&mut self, service: &str, port: u16) -> Result<(), String> {
        position(&SERVICES, service).map(|at| self.chosen[at] = Some(port))
    }

    /// Has a provider's caller reach it at `HOST:PORT`.
    pub fn reach(&mut self, provider: &str, address: &str) -> Result<(), String> {
        position(&PROVIDERS, provider).map(|at| self.providers[at] = Some(address.to_owned()))
    }

    pub(crate) fn served(&self) -> [Option<u16>; 3] {
        match self.chosen {
            [None, None, None] => std::array::from_fn(|at| Some(self.numbers[at])),
            chosen => chosen,
        }
    }

    pub(crate) fn provider(&self, at: usize) -> String {
        let wire = || format!("{}:{}", self.hosts[1], self.numbers[3 + at]);
        self.providers[at].clone().unwrap_or_else(wire)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::TcpListener;
    use std::process::Command;
    use std::thread;

    use super::Reserved;

    #[test]
    fn a_reserved_port_is_free_while_other_threads_start_processes() {
        let starter = thread::spawn(|| (0..200).all(|_| Command::new("true").status().is_ok()));
        while !starter.is_finished() {
            let reserved = Reserved::any().unwrap();
            TcpListener::bind(("127.0.0.1", reserved.port)).unwrap();
        }
        assert!(starter.join().unwrap());
    }

    #[test]
    fn a_port_that_is_listened_on_is_not_free() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(super::probe(listener.local_addr().unwrap().port()).is_err());
    }
}
