//! The way out for one connection's packets.

use core::ops::Range;

use hata_drivers::net::Store;
use smoltcp::wire::IpProtocol;

use super::super::ip::{Route, Shape};
use super::super::lane::Bell;
use super::super::packet::Fill;
use super::port::Sink;
use super::segment::{Key, Outgoing};
use super::table;
use crate::time::Instant;

pub(super) struct Path {
    pub(super) route: Route,
    flow: u16,
    /// Gathers the doorbell, for a caller that will ring it once the connection's lock is open.
    pub(super) bell: Option<Bell>,
}

impl Path {
    pub(super) fn new(key: Key) -> Self {
        Self { route: Route::to(*key.remote.ip()), flow: table::hash(key) as u16, bell: None }
    }

    #[inline]
    fn shape(&self, len: usize, segment_size: Option<u16>) -> Shape {
        Shape { len, protocol: IpProtocol::Tcp, flow: self.flow, segment_size }
    }

    #[inline]
    fn ring(&mut self, bell: Bell) {
        if let Some(gathered) = &mut self.bell {
            gathered.join(bell);
        }
    }

    #[inline]
    pub(super) fn sink(&mut self, now: Instant) -> impl Sink {
        move |len, segment_size, fill: Fill<'_>| {
            let bell = self.route.send(now, self.shape(len, segment_size), fill);
            self.ring(bell);
        }
    }

    #[inline]
    pub(super) fn send(&mut self, segment: Outgoing<'_>, now: Instant) {
        self.sink(now)(segment.size(), None, &mut |bytes| segment.write(bytes));
    }

    /// Sends `header` with `run` of `store` as its data, in segments of `mss` bytes.
    pub(super) fn send_stored(
        &mut self,
        header: Outgoing<'_>,
        store: &Store,
        run: Range<usize>,
        mss: u16,
        now: Instant,
    ) {
        let shape = self.shape(header.size() + run.len(), (run.len() > mss.into()).then_some(mss));
        if shape.segment_size.is_some()
            && let Some(bell) =
                self.route.send_lent(now, shape, &mut |bytes| header.write(bytes), || store.lend(run.clone()))
        {
            return self.ring(bell);
        }
        let segment = header.data(&store[run]);
        self.sink(now)(shape.len, shape.segment_size, &mut |bytes| segment.write(bytes));
    }
}
