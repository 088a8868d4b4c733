//! The listening socket.

use alloc::sync::Arc;
use core::fmt;
use core::net::{SocketAddr, SocketAddrV4};

use super::super::addr::{self, ToSocketAddrs};
use super::super::config;
use super::TcpStream;
use super::backlog::{Backlog, LISTENERS};
use super::connection::Phase;
use crate::io::{self, ErrorKind};
use crate::time::Instant;

const DEFAULT_BACKLOG: usize = 4096;

/// Holds the port until the last clone of the listener is gone.
struct Binding {
    address: SocketAddrV4,
    backlog: Arc<Backlog>,
}

impl Binding {
    fn close(&self) {
        let Some(waiting) = self.backlog.close() else { return };
        LISTENERS.release(self.address);
        for connection in waiting {
            connection.lock().abort(ErrorKind::ConnectionAborted, Instant::now());
        }
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        self.close();
    }
}

/// A TCP socket that takes connections. Any number of threads may accept at once.
pub struct TcpListener(Arc<Binding>);

impl TcpListener {
    /// Listens on the first of the addresses that is free, with a backlog of 4,096. Port 0 asks for any port.
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        Self::bind_with_backlog(address, DEFAULT_BACKLOG)
    }

    /// Listens with room for `backlog` connections that are half-open or not yet accepted. Past that a SYN is dropped,
    /// and its sender tries again.
    pub fn bind_with_backlog(address: impl ToSocketAddrs, backlog: usize) -> io::Result<Self> {
        addr::first_that_works(address, |address| {
            config::prepare_to_bind(*address.ip())?;
            let backlog = Arc::new(Backlog::new(backlog.max(1)));
            Ok(Self(Arc::new(Binding { address: LISTENERS.bind(address, &backlog)?, backlog })))
        })
    }

    /// Parks until a connection comes. One that was reset before it sent anything is passed over.
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        self.accept_by(None)
    }

    #[cfg(hata)]
    pub(crate) fn poll(&self) -> crate::sched::Ready<'_> {
        self.0.backlog.poll()
    }

    pub(crate) fn accept_by(&self, deadline: Option<Instant>) -> io::Result<(TcpStream, SocketAddr)> {
        loop {
            let stream = TcpStream(self.0.backlog.next(deadline)?);
            let state = stream.0.lock();
            let peer = (!matches!(state.phase, Phase::Closed(_)) || state.unread() > 0).then_some(state.key.remote);
            drop(state);
            if let Some(peer) = peer {
                return Ok((stream, peer.into()));
            }
        }
    }

    /// Calls [`accept`](Self::accept) for ever.
    pub fn incoming(&self) -> Incoming<'_> {
        Incoming(self)
    }

    /// Frees the port, resets the connections that were not yet accepted, and ends every `accept` on the listener and
    /// its clones with [`ErrorKind::ConnectionAborted`].
    pub fn close(&self) {
        self.0.close();
    }

    /// Another handle to the same listener.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(Arc::clone(&self.0)))
    }

    /// The address that the listener is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.0.address.into())
    }
}

impl fmt::Debug for TcpListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TcpListener").field("addr", &self.0.address).finish()
    }
}

/// The connections of a [`TcpListener`]. It never ends.
#[derive(Debug)]
pub struct Incoming<'a>(&'a TcpListener);

impl Iterator for Incoming<'_> {
    type Item = io::Result<TcpStream>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.accept().map(|(stream, _)| stream))
    }
}
