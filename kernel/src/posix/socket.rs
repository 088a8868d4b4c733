//! TCP and UDP sockets. A C socket is made first and given its role later, so it wraps a native one only from then on.

use core::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use core::sync::atomic::AtomicBool;

use libc::*;

use super::descriptor::{Description, Object};
use super::errno::{Errno, Result, require, unsupported};
use super::options::Options;
use crate::io::{self, ErrorKind};
use crate::net::{TcpListener, TcpStream, UdpSocket};
use crate::sched::Ready;
use crate::sync::OnceLock;
use crate::time::Instant;

pub const ANYWHERE: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0);
/// The most data that one datagram holds.
const DATAGRAM_BYTES: usize = 65_507;

pub enum Role {
    Stream(TcpStream),
    /// It takes connections from `bind` on, which is the only way to hold a port.
    Listener(TcpListener),
    Datagram(UdpSocket),
}

pub struct Socket {
    pub is_stream: bool,
    pub role: OnceLock<Role>,
    pub options: Options,
    /// `SO_ERROR` tells of a connection's failure once.
    pub failure_is_known: AtomicBool,
}

/// A call whose own deadline has passed "would block". `ETIMEDOUT` is for a peer that has gone silent.
#[inline]
pub fn by_deadline<T>(result: io::Result<T>, is_fatal: impl FnOnce() -> bool) -> Result<T> {
    result
        .map_err(|error| if error.kind() == ErrorKind::TimedOut && !is_fatal() { Errno(EAGAIN) } else { error.into() })
}

impl Socket {
    pub fn new(is_stream: bool, options: Options) -> Self {
        Self { is_stream, role: OnceLock::new(), options, failure_is_known: AtomicBool::new(false) }
    }

    /// Gives the socket its role, or fails with `taken` if it has one.
    pub fn assume(&self, taken: c_int, make: impl FnOnce() -> io::Result<Role>) -> Result<&Role> {
        require(self.role.get().is_none() && self.role.set(make()?).is_ok(), taken)?;
        self.apply_options()?;
        self.role.get().ok_or(Errno(taken))
    }

    pub fn bind(&self, address: SocketAddrV4) -> Result<&Role> {
        self.assume(EINVAL, || match self.is_stream {
            true => TcpListener::bind(address).map(Role::Listener),
            false => UdpSocket::bind(address).map(Role::Datagram),
        })
    }

    /// Its role, which if need be is that of a socket on any port.
    pub fn bound(&self) -> Result<&Role> {
        self.role.get().map_or_else(|| self.bind(ANYWHERE).or_else(|error| self.role.get().ok_or(error)), Ok)
    }

    pub fn connect(&self, peer: SocketAddrV4, may_wait: bool) -> Result<()> {
        match self.role.get() {
            _ if !self.is_stream => match self.bound()? {
                Role::Datagram(socket) => Ok(socket.connect(peer)?),
                _ => Err(Errno(EINVAL)),
            },
            Some(Role::Listener(_)) => Err(unsupported("connecting a TCP socket that has been bound")),
            Some(Role::Stream(stream)) if stream.poll_write().is_err() => Err(Errno(EALREADY)),
            _ if may_wait => {
                let connect = || TcpStream::connect_by(peer, self.options.send_deadline(true));
                self.assume(EISCONN, || connect().map(Role::Stream)).map(drop)
            }
            _ => self.assume(EISCONN, || TcpStream::begin_connect(peer).map(Role::Stream)).and(Err(Errno(EINPROGRESS))),
        }
    }

    /// Reads or peeks, and gives a datagram's sender.
    #[inline]
    pub fn receive(&self, buffer: &mut [u8], consume: bool, may_wait: bool) -> Result<(usize, Option<SocketAddr>)> {
        let deadline = self.options.receive_deadline(may_wait);
        match self.role.get() {
            Some(Role::Stream(stream)) => {
                Ok((by_deadline(stream.receive(buffer, consume, deadline), || stream.failure().is_some())?, None))
            }
            _ => self.receive_datagram(buffer, consume, deadline),
        }
    }

    #[inline(never)]
    fn receive_datagram(
        &self,
        buffer: &mut [u8],
        consume: bool,
        by: Option<Instant>,
    ) -> Result<(usize, Option<SocketAddr>)> {
        by_deadline(self.datagrams()?.receive(buffer, consume, by), || false).map(|(len, sender)| (len, Some(sender)))
    }

    #[inline]
    pub fn send(&self, bytes: &[u8], to: Option<SocketAddrV4>, may_wait: bool) -> Result<usize> {
        let Some(Role::Stream(stream)) = self.role.get() else { return self.send_datagram(bytes, to) };
        let (deadline, mut sent) = (self.options.send_deadline(may_wait), 0);
        // A blocking write takes all that it is given, and programs count on that.
        loop {
            match by_deadline(stream.send_by(&bytes[sent..], deadline), || stream.failure().is_some()) {
                Ok(len) if sent + len < bytes.len() => sent += len,
                Ok(len) => return Ok(sent + len),
                Err(error) => return if sent > 0 { Ok(sent) } else { Err(error) },
            }
        }
    }

    #[inline(never)]
    fn send_datagram(&self, bytes: &[u8], to: Option<SocketAddrV4>) -> Result<usize> {
        let socket = self.datagrams()?;
        let to = to.map_or_else(|| socket.peer_addr().or(Err(Errno(EDESTADDRREQ))), |to| Ok(to.into()))?;
        require(bytes.len() <= DATAGRAM_BYTES, EMSGSIZE)?;
        Ok(socket.send_to(bytes, to)?)
    }

    fn datagrams(&self) -> Result<&UdpSocket> {
        require(!self.is_stream, ENOTCONN)?;
        if let Role::Datagram(socket) = self.bound()? { Ok(socket) } else { Err(Errno(ENOTCONN)) }
    }

    /// Whether a read, or else a write, would return at once.
    pub fn poll(&self, read: bool) -> Ready<'_> {
        match if self.is_stream { self.role.get() } else { self.bound().ok() } {
            Some(Role::Stream(stream)) if read => stream.poll_read(),
            Some(Role::Stream(stream)) => stream.poll_write(),
            Some(Role::Listener(listener)) if read => listener.poll(),
            Some(Role::Datagram(socket)) if read => socket.poll(),
            _ => Ok(()),
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if let Some(Role::Stream(stream)) = self.role.get().filter(|_| self.options.resets_on_close()) {
            stream.reset();
        }
    }
}

impl Description {
    #[inline]
    pub fn socket(&self) -> Result<&Socket> {
        if let Object::Socket(socket) = &self.object { Ok(socket) } else { Err(Errno(ENOTSOCK)) }
    }
}
