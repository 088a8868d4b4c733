//! Which socket has which port, for listeners and for UDP.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::sync::Arc;
use core::net::{Ipv4Addr, SocketAddrV4};
use core::ops::RangeInclusive;

use super::random;
use crate::arch::SpinLock;
use crate::io::{self, ErrorKind};

const EPHEMERAL: RangeInclusive<u16> = 16384..=u16::MAX;
/// Sockets on different ports seldom share a lock.
const SHARDS: usize = 32;

pub(super) const EXHAUSTED: io::Error = io::Error::message(ErrorKind::AddrNotAvailable, "every local port is in use");

/// Every port that a socket may be given unasked, from a random one on (RFC 6056, 3.3.1), in steps of a random length.
/// With steps of one, taken ports would gather in runs that each search had to cross.
pub(super) fn ephemeral() -> impl Iterator<Item = u16> {
    /// The prime factors of the number of ports, multiplied. A step that has neither visits every port.
    const FACTORS: usize = 2 * 3;
    let (count, random) = (EPHEMERAL.len(), random::next() as usize);
    let (first, step) = (random % count, random / count % count * FACTORS + 1);
    (0..count).map(move |index| EPHEMERAL.start() + ((first + index * step) % count) as u16)
}

type Shard<T> = SpinLock<BTreeMap<(u16, Ipv4Addr), Arc<T>>>;

pub(super) struct Ports<T>([Shard<T>; SHARDS]);

impl<T> Ports<T> {
    pub(super) const fn new() -> Self {
        Self([const { SpinLock::new(BTreeMap::new()) }; SHARDS])
    }

    fn shard(&self, port: u16) -> &Shard<T> {
        &self.0[usize::from(port) % SHARDS]
    }

    /// Gives `socket` the address, or for port 0 any free port on its IP address, and returns what it got.
    pub(super) fn bind(&self, address: SocketAddrV4, socket: &Arc<T>) -> io::Result<SocketAddrV4> {
        let ip = *address.ip();
        let claim = |port| {
            let mut shard = self.shard(port).lock();
            let mut others = shard.range((port, Ipv4Addr::UNSPECIFIED)..=(port, Ipv4Addr::BROADCAST));
            if others.any(|(&(_, other), _)| other == ip || other.is_unspecified() || ip.is_unspecified()) {
                return None;
            }
            shard.insert((port, ip), Arc::clone(socket));
            Some(SocketAddrV4::new(ip, port))
        };
        match address.port() {
            0 => ephemeral().find_map(claim).ok_or(EXHAUSTED),
            port => claim(port).ok_or_else(|| io::Error::new(ErrorKind::AddrInUse, format!("{address} is in use"))),
        }
    }

    pub(super) fn release(&self, address: SocketAddrV4) {
        self.shard(address.port()).lock().remove(&(address.port(), *address.ip()));
    }

    /// The socket that gets a packet for `address`.
    pub(super) fn find(&self, address: SocketAddrV4) -> Option<Arc<T>> {
        let shard = self.shard(address.port()).lock();
        [Ipv4Addr::UNSPECIFIED, *address.ip()].iter().find_map(|&ip| shard.get(&(address.port(), ip))).cloned()
    }
}
