//! UDP sockets.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::format;
use alloc::sync::Arc;
use core::fmt;
use core::net::{SocketAddr, SocketAddrV4};

use smoltcp::wire::{IpProtocol, UdpPacket};

use super::addr::{self, ToSocketAddrs};
use super::config::{self, NextHop};
use super::packet::{IP_HEADER, MTU, Packet, UDP_HEADER};
use super::ports::Ports;
use super::stats::COUNT;
use super::{CLOSED, deadline, icmp, ip, nonzero, socket_wait};
use crate::io::{self, ErrorKind};
use crate::sched::Monitor;
use crate::time::{Duration, Instant};

/// The bytes that may wait in one socket, and what each datagram counts for beyond its data.
const MAX_QUEUED: usize = 256 * 1024;
const OVERHEAD: usize = 64;
const NOT_CONNECTED: io::Error = io::Error::message(ErrorKind::NotConnected, "the socket has no peer");

static PORTS: Ports<Monitor<Inbox>> = Ports::new();

#[derive(Default)]
struct Inbox {
    datagrams: VecDeque<(SocketAddrV4, Box<[u8]>)>,
    queued: usize,
    peer: Option<SocketAddrV4>,
    /// Why a datagram did not reach the peer. The next call reports it.
    error: Option<ErrorKind>,
    timeout: Option<Duration>,
    broadcast: bool,
    hop_limit: Option<u8>,
    closed: bool,
}

/// Holds the port until the last clone of the socket is gone.
struct Binding {
    address: SocketAddrV4,
    inbox: Arc<Monitor<Inbox>>,
}

impl Binding {
    fn close(&self) {
        let mut inbox = self.inbox.lock();
        if !core::mem::replace(&mut inbox.closed, true) {
            PORTS.release(self.address);
            inbox.wake_all(0);
        }
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        self.close();
    }
}

/// A UDP socket. Any number of threads may use it at once.
pub struct UdpSocket(Arc<Binding>);

impl UdpSocket {
    /// Takes the first of the addresses that is free. Port 0 asks for any port.
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        addr::first_that_works(address, |address| {
            config::prepare_to_bind(*address.ip())?;
            let inbox = Arc::new(Monitor::new(Inbox::default()));
            Ok(Self(Arc::new(Binding { address: PORTS.bind(address, &inbox)?, inbox })))
        })
    }

    /// Sets the peer of [`send`](Self::send), and from now on drops datagrams from any other. Only a connected socket
    /// is told that its datagrams are refused.
    pub fn connect(&self, peer: impl ToSocketAddrs) -> io::Result<()> {
        let peer = addr::first_that_works(peer, |peer| {
            let peer = addr::destination(peer)?;
            config::source_for(*peer.ip(), None).map(|_| peer)
        })?;
        let mut inbox = self.0.inbox.lock();
        (inbox.peer, inbox.error) = (Some(peer), None);
        Ok(())
    }

    /// Sends one datagram of at most 1,472 bytes, or 65,507 to this machine. It does not wait for room: past the
    /// transmit queue's limit the datagram is dropped and counted.
    pub fn send_to(&self, data: &[u8], to: impl ToSocketAddrs) -> io::Result<usize> {
        let to = addr::first_that_works(to, addr::destination)?;
        let routed = config::source_for(*to.ip(), None)?;
        let source = Some(*self.0.address.ip()).filter(|ip| !ip.is_unspecified()).unwrap_or(routed);
        let local = config::next_hop(*to.ip()) == NextHop::Local;
        if source.is_loopback() && !local {
            return Err(io::Error::message(ErrorKind::InvalidInput, "a loopback socket reaches only this machine"));
        }
        let limit = if local { u16::MAX.into() } else { MTU } - IP_HEADER - UDP_HEADER;
        if data.len() > limit {
            return Err(io::Error::new(ErrorKind::InvalidInput, format!("a datagram to {to} holds {limit} bytes")));
        }
        let mut route = ip::Route::to(*to.ip());
        route.hop_limit = match &mut *self.0.inbox.lock() {
            Inbox { closed: true, .. } => return Err(CLOSED),
            Inbox { broadcast: false, .. } if config::is_broadcast(*to.ip()) => {
                return Err(io::Error::message(ErrorKind::PermissionDenied, "a broadcast needs set_broadcast(true)"));
            }
            inbox => inbox.error.take().map_or(Ok(inbox.hop_limit), Err)?,
        };
        ip::send(source, route, IpProtocol::Udp, UDP_HEADER + data.len(), &mut |bytes| {
            let mut udp = UdpPacket::new_unchecked(bytes);
            udp.set_src_port(self.0.address.port());
            udp.set_dst_port(to.port());
            udp.set_len((UDP_HEADER + data.len()) as u16);
            udp.payload_mut().copy_from_slice(data);
        });
        Ok(data.len())
    }

    /// Sends one datagram to the peer.
    pub fn send(&self, data: &[u8]) -> io::Result<usize> {
        self.send_to(data, self.peer_addr()?)
    }

    /// Parks until a datagram comes, and returns its length and sender. What does not fit `buf` is lost.
    pub fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.receive(buf, true, None)
    }

    /// Like [`recv_from`](Self::recv_from), but leaves the datagram to be received again.
    pub fn peek_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.receive(buf, false, None)
    }

    /// Like [`recv_from`](Self::recv_from), without the sender.
    pub fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
        Ok(self.recv_from(buf)?.0)
    }

    /// Like [`peek_from`](Self::peek_from), without the sender.
    pub fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        Ok(self.peek_from(buf)?.0)
    }

    /// `by`, if given, replaces the time-out.
    pub(crate) fn receive(
        &self,
        buf: &mut [u8],
        consume: bool,
        by: Option<Instant>,
    ) -> io::Result<(usize, SocketAddr)> {
        let mut inbox = self.0.inbox.lock();
        let wait = socket_wait(by.or_else(|| deadline(inbox.timeout)));
        inbox.wait_for(0, wait, |inbox| {
            if inbox.closed {
                return Some(Err(CLOSED));
            }
            let Some((sender, data)) = inbox.datagrams.front() else { return Some(Err(inbox.error.take()?.into())) };
            let (sender, len, cost) = (*sender, data.len().min(buf.len()), data.len() + OVERHEAD);
            buf[..len].copy_from_slice(&data[..len]);
            if consume {
                inbox.datagrams.pop_front();
                inbox.queued -= cost;
            } else {
                inbox.wake_one(0);
            }
            Some(Ok((len, sender.into())))
        })?
    }

    /// Frees the port, and ends every call on the socket and its clones with [`ErrorKind::ConnectionAborted`].
    pub fn close(&self) {
        self.0.close();
    }

    /// Another handle to the same socket.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(Arc::clone(&self.0)))
    }

    /// The address that the socket is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.0.address.into())
    }

    /// The address that was given to [`connect`](Self::connect).
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.0.inbox.lock().peer.map(Into::into).ok_or(NOT_CONNECTED)
    }

    /// Makes a receive fail with [`ErrorKind::TimedOut`] after this long. Zero is an error.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.inbox.lock().timeout = nonzero(timeout)?;
        Ok(())
    }

    /// The time-out of a receive.
    pub fn read_timeout(&self) -> io::Result<Option<Duration>> {
        Ok(self.0.inbox.lock().timeout)
    }

    /// Allows sending to a broadcast address.
    pub fn set_broadcast(&self, allowed: bool) -> io::Result<()> {
        self.0.inbox.lock().broadcast = allowed;
        Ok(())
    }

    /// Whether sending to a broadcast address is allowed.
    pub fn broadcast(&self) -> io::Result<bool> {
        Ok(self.0.inbox.lock().broadcast)
    }
}

/// What only a C socket can do.
#[cfg(hata)]
impl UdpSocket {
    pub(crate) fn poll(&self) -> crate::sched::Ready<'_> {
        self.0.inbox.poll(0, |inbox| inbox.closed || inbox.error.is_some() || !inbox.datagrams.is_empty())
    }

    pub(crate) fn take_error(&self) -> Option<ErrorKind> {
        self.0.inbox.lock().error.take()
    }

    pub(crate) fn set_hop_limit(&self, hops: u8) {
        self.0.inbox.lock().hop_limit = Some(hops);
    }

    /// The address that its peer sees. Programs connect a socket just to learn that.
    pub(crate) fn source_addr(&self) -> io::Result<SocketAddr> {
        let peer = self.0.inbox.lock().peer.filter(|_| self.0.address.ip().is_unspecified());
        peer.map_or(self.local_addr(), |peer| Ok((config::source_for(*peer.ip(), None)?, self.0.address.port()).into()))
    }
}

impl fmt::Debug for UdpSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UdpSocket").field("addr", &self.0.address).finish()
    }
}

pub(super) fn input(packet: &Packet<'_>) {
    let Ok(udp) = UdpPacket::new_checked(packet.payload()) else { return COUNT.malformed.add(1) };
    let sender = SocketAddrV4::new(packet.source, udp.src_port());
    let socket = PORTS.find(SocketAddrV4::new(packet.destination, udp.dst_port()));
    let inbox = socket.as_ref().map(|socket| socket.lock());
    let Some(mut inbox) = inbox.filter(|inbox| inbox.peer.is_none_or(|peer| peer == sender)) else {
        if !config::is_broadcast(packet.destination) {
            icmp::refuse(packet);
        }
        return COUNT.no_socket.add(1);
    };
    let queued = inbox.queued + udp.payload().len() + OVERHEAD;
    if queued > MAX_QUEUED || crate::memory::heap::is_short() {
        return COUNT.over_limit.add(1);
    }
    inbox.queued = queued;
    inbox.datagrams.push_back((sender, udp.payload().into()));
    inbox.wake_one(0);
}

pub(super) fn unreachable(local: SocketAddrV4, remote: SocketAddrV4, kind: ErrorKind) {
    let Some(socket) = PORTS.find(local) else { return };
    let mut inbox = socket.lock();
    if inbox.peer == Some(remote) {
        inbox.error = Some(kind);
        inbox.wake_one(0);
    }
}
