//! A connection's name, and its segments as bytes.

use core::net::SocketAddrV4;

use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{IpProtocol, TcpPacket, TcpRepr};
pub use smoltcp::wire::{TcpControl as Control, TcpSeqNumber as Seq};

use super::super::packet::{self, IP_HEADER, MTU, Packet, TCP_HEADER};

/// The most data that a segment carries over Ethernet.
pub const MSS: u16 = (MTU - IP_HEADER - TCP_HEADER) as u16;
/// The most data in a packet: a whole number of segments. The card cuts it up, or else the link does.
pub const MAX_PAYLOAD: usize = 44 * MSS as usize;
/// What a peer that names no size takes (RFC 9293, 3.7.1), and the least that one may name.
const DEFAULT_MSS: u16 = 536;
const MIN_MSS: u16 = 64;

/// The four numbers that name a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub local: SocketAddrV4,
    pub remote: SocketAddrV4,
}

/// What a peer's SYN asks for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub mss: u16,
    pub scale: Option<u8>,
    pub sack: bool,
}

/// An arriving segment.
pub struct Segment<'a> {
    pub key: Key,
    pub control: Control,
    pub seq: Seq,
    pub ack: Option<Seq>,
    pub window: u16,
    /// The bytes of data.
    pub len: usize,
    pub options: Options,
    /// The end of the newest data that the peer holds beyond a gap.
    pub sacked_to: Option<Seq>,
    pub packet: Packet<'a>,
}

impl<'a> Segment<'a> {
    #[inline]
    pub fn parse(packet: Packet<'a>) -> Option<Self> {
        let (view, ignored) = (TcpPacket::new_unchecked(packet.payload()), ChecksumCapabilities::ignored());
        let tcp = TcpRepr::parse(&view, &packet.source.into(), &packet.destination.into(), &ignored).ok()?;
        let local = SocketAddrV4::new(packet.destination, tcp.dst_port);
        let mss = tcp.max_seg_size.unwrap_or(DEFAULT_MSS).clamp(MIN_MSS, MSS);
        Some(Self {
            key: Key { local, remote: SocketAddrV4::new(packet.source, tcp.src_port) },
            control: tcp.control.quash_psh(),
            seq: tcp.seq_number,
            ack: tcp.ack_number,
            window: tcp.window_len,
            len: tcp.payload.len(),
            options: Options { mss, scale: tcp.window_scale, sack: tcp.sack_permitted },
            sacked_to: tcp.sack_ranges[0].map(|(_, end)| Seq(end as i32)),
            packet,
        })
    }

    #[inline]
    pub fn data(&self) -> &[u8] {
        &self.packet.bytes[self.packet.bytes.len() - self.len..]
    }

    #[inline]
    pub fn header_mut(&mut self) -> TcpPacket<&mut [u8]> {
        TcpPacket::new_unchecked(&mut self.packet.bytes[self.packet.header_len..])
    }
}

/// A segment to be written.
pub struct Outgoing<'a> {
    key: Key,
    tcp: TcpRepr<'a>,
}

impl<'a> Outgoing<'a> {
    /// A segment from `key.local` to `key.remote`.
    pub fn new(key: Key, control: Control, seq: Seq, ack: Option<Seq>, window: u16) -> Self {
        let tcp = TcpRepr {
            src_port: key.local.port(),
            dst_port: key.remote.port(),
            control,
            seq_number: seq,
            ack_number: ack,
            window_len: window,
            window_scale: None,
            max_seg_size: None,
            sack_permitted: false,
            sack_ranges: [None; 3],
            timestamp: None,
            payload: &[],
        };
        Self { key, tcp }
    }

    pub fn options(mut self, options: Options) -> Self {
        self.tcp.max_seg_size = Some(options.mss);
        (self.tcp.window_scale, self.tcp.sack_permitted) = (options.scale, options.sack);
        self
    }

    pub fn data(mut self, data: &'a [u8]) -> Self {
        self.tcp.payload = data;
        self
    }

    /// The length of the whole IP packet.
    pub fn size(&self) -> usize {
        IP_HEADER + self.tcp.buffer_len()
    }

    /// Writes the IP packet, less its checksums.
    pub fn write(&self, bytes: &mut [u8]) {
        let (source, destination) = (*self.key.local.ip(), *self.key.remote.ip());
        let mut view = TcpPacket::new_unchecked(packet::begin(bytes, source, destination, IpProtocol::Tcp));
        self.tcp.emit(&mut view, &source.into(), &destination.into(), &ChecksumCapabilities::ignored());
    }
}
