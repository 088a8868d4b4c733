//! The device that an engine's smoltcp interface sees: one packet in, and any number out.

use core::num::NonZeroUsize;

use smoltcp::phy::{self, ChecksumCapabilities, DeviceCapabilities, Medium, PacketMeta};
use smoltcp::time::Instant;
use smoltcp::wire::TcpPacket;

use super::super::packet::{Fill, IP_HEADER, MTU, TCP_HEADER};
use super::segment::{MAX_PAYLOAD, Seq};

const MAX_PACKET: usize = IP_HEADER + TCP_HEADER + MAX_PAYLOAD;

/// Takes a packet's length, the size of its segments if it is to be cut up, and what writes it. It must call that once.
pub trait Sink: FnMut(usize, Option<u16>, Fill<'_>) {}
impl<S: FnMut(usize, Option<u16>, Fill<'_>)> Sink for S {}

/// What has gone out, which smoltcp does not tell. All in the numbers that the peer sees.
#[derive(Clone, Copy, Default)]
pub struct Sent {
    /// What turns one of smoltcp's sequence numbers into the peer's.
    pub offset: i32,
    /// The end of the furthest segment, and of the latest.
    pub furthest: Seq,
    pub latest: Seq,
    /// The start of the latest retransmission.
    pub repeated: Option<Seq>,
    /// The latest acknowledgement, and the end of its window.
    pub ack: Seq,
    pub edge: Seq,
}

impl Sent {
    /// Renumbers a packet of smoltcp's, and takes note of it.
    #[inline]
    fn record(&mut self, packet: &mut [u8]) {
        let mut tcp = TcpPacket::new_unchecked(&mut packet[IP_HEADER..]);
        let seq = Seq(tcp.seq_number().0.wrapping_add(self.offset));
        tcp.set_seq_number(seq);
        self.latest = seq + tcp.segment_len();
        if seq < self.furthest && seq != self.latest {
            self.repeated = Some(seq);
        }
        self.furthest = self.furthest.max(self.latest);
        self.ack = tcp.ack_number();
        self.edge = self.ack + tcp.window_len().into();
    }
}

pub struct Port<'a, S> {
    pub incoming: Option<&'a [u8]>,
    pub sent: &'a mut Sent,
    pub sink: &'a mut S,
}

pub struct In<'a>(&'a [u8]);

pub struct Out<'a, S> {
    sent: &'a mut Sent,
    sink: &'a mut S,
    segment_size: Option<u16>,
}

impl<S: Sink> phy::Device for Port<'_, S> {
    type RxToken<'a>
        = In<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = Out<'a, S>
    where
        Self: 'a;

    #[inline]
    fn receive(&mut self, now: Instant) -> Option<(In<'_>, Out<'_, S>)> {
        Some((In(self.incoming.take()?), self.transmit(now)?))
    }

    #[inline]
    fn transmit(&mut self, _: Instant) -> Option<Out<'_, S>> {
        Some(Out { sent: self.sent, sink: self.sink, segment_size: None })
    }

    #[inline]
    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        (capabilities.medium, capabilities.max_transmission_unit) = (Medium::Ip, MTU);
        capabilities.checksum = ChecksumCapabilities::ignored();
        capabilities.segmentation.tcpv4 = NonZeroUsize::new(MAX_PACKET);
        capabilities
    }
}

impl phy::RxToken for In<'_> {
    #[inline]
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl<S: Sink> phy::TxToken for Out<'_, S> {
    #[inline]
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, write: F) -> R {
        let (mut write, mut result) = (Some(write), None);
        (self.sink)(len, self.segment_size, &mut |packet| {
            result = write.take().map(|write| write(packet));
            self.sent.record(packet);
        });
        result.expect("a sink has each packet written once")
    }

    #[inline]
    fn set_meta(&mut self, meta: PacketMeta) {
        self.segment_size = meta.segmentation_offload_size.map(Into::into);
    }
}
