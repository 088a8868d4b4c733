//! The connections that a listener has yet to hand out.

use alloc::collections::VecDeque;
use alloc::sync::Arc;

use super::super::ports::Ports;
use super::super::stats::COUNT;
use super::super::{CLOSED, socket_wait};
use super::connection::Connection;
use crate::io;
use crate::sched::Monitor;
use crate::time::Instant;

pub(super) static LISTENERS: Ports<Backlog> = Ports::new();

pub(super) struct Backlog(Monitor<Queue>);

struct Queue {
    ready: VecDeque<Arc<Connection>>,
    /// A half-open connection has its place already, so a peer that thinks that it is connected is never turned away.
    half_open: usize,
    limit: usize,
    closed: bool,
}

impl Backlog {
    pub(super) fn new(limit: usize) -> Self {
        Self(Monitor::new(Queue { ready: VecDeque::new(), half_open: 0, limit, closed: false }))
    }

    /// Takes a place for a half-open connection, until `abandon` or `admit`.
    pub(super) fn reserve(&self) -> bool {
        let mut queue = self.0.lock();
        let room = queue.ready.len() + queue.half_open < queue.limit;
        queue.half_open += usize::from(room);
        COUNT.half_open.add(room.into());
        room
    }

    pub(super) fn abandon(&self) {
        self.0.lock().half_open -= 1;
        COUNT.half_open.subtract(1);
    }

    /// Returns `false` if the listener has closed.
    pub(super) fn admit(&self, connection: &Arc<Connection>) -> bool {
        COUNT.half_open.subtract(1);
        let mut queue = self.0.lock();
        queue.half_open -= 1;
        if !queue.closed {
            queue.ready.push_back(Arc::clone(connection));
            queue.wake_one(0);
        }
        !queue.closed
    }

    #[cfg(hata)]
    pub(super) fn poll(&self) -> crate::sched::Ready<'_> {
        self.0.poll(0, |queue| queue.closed || !queue.ready.is_empty())
    }

    pub(super) fn next(&self, deadline: Option<Instant>) -> io::Result<Arc<Connection>> {
        let take = |queue: &mut Queue| if queue.closed { Some(Err(CLOSED)) } else { queue.ready.pop_front().map(Ok) };
        self.0.lock().wait_for(0, socket_wait(deadline), |queue| take(queue))?
    }

    /// Wakes every acceptor. The first call gets the connections that were waiting.
    pub(super) fn close(&self) -> Option<VecDeque<Arc<Connection>>> {
        let mut queue = self.0.lock();
        queue.wake_all(0);
        (!core::mem::replace(&mut queue.closed, true)).then(|| core::mem::take(&mut queue.ready))
    }
}
