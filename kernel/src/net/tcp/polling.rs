//! What a C socket can do and a stream or listener does not offer: calls with a deadline, and tests for readiness.

use core::net::SocketAddrV4;

use super::super::socket_wait;
use super::TcpStream;
use super::connection::{Phase, READERS, State, WRITERS};
use crate::io::{self, ErrorKind};
use crate::sched::Ready;
use crate::time::{Duration, Instant};

impl TcpStream {
    /// Sends a SYN, and does not wait for the answer.
    pub(crate) fn begin_connect(remote: SocketAddrV4) -> io::Result<Self> {
        Self::begin(remote, None)
    }

    #[inline]
    pub(crate) fn send_by(&self, data: &[u8], deadline: Option<Instant>) -> io::Result<usize> {
        let write = |state: &mut State| if matches!(state.phase, Phase::Connecting) { None } else { state.write(data) };
        let (result, _bell) = self.0.lock().wait_for(WRITERS, socket_wait(deadline), |state| write(state))?;
        result
    }

    pub(crate) fn poll_read(&self) -> Ready<'_> {
        self.0.poll(READERS, |state| !matches!(state.phase, Phase::Connecting) && state.is_readable())
    }

    pub(crate) fn poll_write(&self) -> Ready<'_> {
        self.0.poll(WRITERS, State::is_writable)
    }

    /// Why the connection has ended, unless it is open or ended well.
    pub(crate) fn failure(&self) -> Option<ErrorKind> {
        if let Phase::Closed(failure) = self.0.lock().phase { failure } else { None }
    }

    /// What a stream starts with, and a C socket keeps until it asks for probes of its own.
    pub(crate) fn default_keepalive() -> Option<Duration> {
        super::timers::default_keepalive()
    }

    pub(crate) fn set_hop_limit(&self, hops: u8) {
        self.0.lock().path.route.hop_limit = Some(hops);
    }

    /// Drops what has not been sent, and resets the connection.
    pub(crate) fn reset(&self) {
        super::update(&self.0, |state| state.abort(ErrorKind::ConnectionAborted, Instant::now()));
    }
}
