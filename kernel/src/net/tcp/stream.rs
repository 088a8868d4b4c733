//! The connected socket.

use alloc::sync::Arc;
use core::fmt;
use core::net::{SocketAddr, SocketAddrV4};

use super::super::addr::{self, ToSocketAddrs};
use super::super::{config, deadline, nonzero, socket_wait};
use super::connection::{Connection, Phase, READERS, WRITERS};
use super::{handshake, update};
use crate::io::{self, ErrorKind, Read, Write};
use crate::time::{Duration, Instant};

/// Which way of a [`TcpStream`] to shut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shutdown {
    /// A read no longer waits: it returns what has come, and then 0.
    Read,
    /// The peer gets what was written, and then the end of the stream. A write fails with [`ErrorKind::BrokenPipe`].
    Write,
    /// Both.
    Both,
}

/// A TCP connection. `&TcpStream` reads and writes too, so one thread can do each at once.
///
/// Dropping the last clone closes the connection without waiting. What was written is still delivered.
pub struct TcpStream(pub(super) Arc<Connection>);

impl TcpStream {
    /// Connects to the first of the addresses that answers.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::ConnectionRefused`], [`ErrorKind::HostUnreachable`], [`ErrorKind::NetworkUnreachable`],
    /// [`ErrorKind::TimedOut`] after 63 s of silence, and [`ErrorKind::Cancelled`].
    pub fn connect(address: impl ToSocketAddrs) -> io::Result<Self> {
        addr::first_that_works(address, |address| Self::open(address, None))
    }

    /// Like [`connect`](Self::connect), but gives up after `timeout`.
    pub fn connect_timeout(address: &SocketAddr, timeout: Duration) -> io::Result<Self> {
        Self::connect_by(address, deadline(nonzero(Some(timeout))?))
    }

    pub(crate) fn connect_by(address: impl ToSocketAddrs, deadline: Option<Instant>) -> io::Result<Self> {
        addr::first_that_works(address, |address| Self::open(address, deadline))
    }

    pub(super) fn begin(remote: SocketAddrV4, deadline: Option<Instant>) -> io::Result<Self> {
        let remote = addr::destination(remote)?;
        let local = config::source_for(*remote.ip(), deadline)?;
        if remote.ip().is_multicast() || config::is_broadcast(*remote.ip()) {
            return Err(io::Error::message(ErrorKind::NetworkUnreachable, "TCP connects to one host, not to a group"));
        }
        socket_wait(deadline).check()?;
        handshake::connect(local, remote).map(Self)
    }

    fn open(remote: SocketAddrV4, deadline: Option<Instant>) -> io::Result<Self> {
        let stream = Self::begin(remote, deadline)?;
        stream.0.lock().wait_for(WRITERS, socket_wait(deadline), |state| match state.phase {
            Phase::Connecting => None,
            // A connection that was made and then reset says so when it is used.
            Phase::Closed(Some(failure)) if failure != ErrorKind::ConnectionReset => Some(Err(failure)),
            _ => Some(Ok(())),
        })??;
        Ok(stream)
    }

    /// Like a read, but leaves the bytes to be read again.
    pub fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.receive(buf, false, None)
    }

    /// Reads or peeks. `by`, if given, replaces the read time-out.
    #[inline]
    pub(crate) fn receive(&self, buf: &mut [u8], consume: bool, by: Option<Instant>) -> io::Result<usize> {
        let mut state = self.0.lock();
        let wait = socket_wait(by.or_else(|| deadline(state.settings.read_timeout)));
        state.wait_for(READERS, wait, |state| state.read(buf, consume))?
    }

    /// Whether a read would return at once.
    pub(crate) fn is_readable(&self) -> bool {
        self.0.lock().is_readable()
    }

    /// Shuts one way or both, for every clone, and wakes the threads that wait on that way.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        update(&self.0, |state| {
            state.read_shut |= how != Shutdown::Write;
            if how != Shutdown::Read {
                state.shut_write(Instant::now());
            }
        });
        Ok(())
    }

    /// Another handle to the same connection.
    pub fn try_clone(&self) -> io::Result<Self> {
        let handles = &mut self.0.lock().handles;
        *handles = handles.checked_add(1).ok_or(ErrorKind::OutOfMemory)?;
        Ok(Self(Arc::clone(&self.0)))
    }

    /// The address of this end.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.0.lock().key.local.into())
    }

    /// The address of the other end.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.0.lock().key.remote.into())
    }

    /// Makes a read fail with [`ErrorKind::TimedOut`] after this long. The connection stays usable. Zero is an error.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.lock().settings.read_timeout = nonzero(timeout)?;
        Ok(())
    }

    /// The time-out of a read.
    pub fn read_timeout(&self) -> io::Result<Option<Duration>> {
        Ok(self.0.lock().settings.read_timeout)
    }

    /// Makes a write fail with [`ErrorKind::TimedOut`] if it finds no room for this long. Zero is an error.
    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.lock().settings.write_timeout = nonzero(timeout)?;
        Ok(())
    }

    /// The time-out of a write.
    pub fn write_timeout(&self) -> io::Result<Option<Duration>> {
        Ok(self.0.lock().settings.write_timeout)
    }

    /// With `true`, a small write is sent at once, even while earlier data is unacknowledged.
    pub fn set_nodelay(&self, nodelay: bool) -> io::Result<()> {
        let mut state = self.0.lock();
        state.settings.nodelay = nodelay;
        if let Some(engine) = &mut state.engine {
            engine.socket_mut().set_nagle_enabled(!nodelay);
        }
        if state.in_flight() {
            state.transmit(Instant::now());
        }
        Ok(())
    }

    /// Whether small writes are sent at once.
    pub fn nodelay(&self) -> io::Result<bool> {
        Ok(self.0.lock().settings.nodelay)
    }

    /// Probes a peer that has been silent for `interval`, and again after each further one. If three probes go
    /// unanswered, the connection fails with [`ErrorKind::TimedOut`]. Zero is an error.
    ///
    /// The default is five minutes, or what `hata.keepalive` says. With `None`, a read waits for ever for a peer that
    /// has vanished.
    pub fn set_keepalive(&self, interval: Option<Duration>) -> io::Result<()> {
        let (mut state, now) = (self.0.lock(), Instant::now());
        state.settings.keepalive = nonzero(interval)?;
        if matches!(state.phase, Phase::Open) && !state.in_flight() {
            (state.heard, state.probes) = (now, 0);
        }
        state.visit_by(now);
        Ok(())
    }

    /// The interval between keep-alive probes.
    pub fn keepalive(&self) -> io::Result<Option<Duration>> {
        Ok(self.0.lock().settings.keepalive)
    }
}

impl Read for &TcpStream {
    #[inline]
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.receive(buf, true, None)
    }
}

impl Write for &TcpStream {
    #[inline]
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let mut state = self.0.lock();
        let wait = socket_wait(deadline(state.settings.write_timeout));
        let (result, _bell) = state.wait_for(WRITERS, wait, |state| state.write(data))?;
        drop(state);
        result
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for TcpStream {
    #[inline]
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buf)
    }
}

impl Write for TcpStream {
    #[inline]
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        (&*self).write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for TcpStream {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.handles -= 1;
        if state.handles == 0 {
            state.orphan(Instant::now());
        }
    }
}

impl fmt::Debug for TcpStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.0.lock().key;
        f.debug_struct("TcpStream").field("addr", &key.local).field("peer", &key.remote).finish()
    }
}
