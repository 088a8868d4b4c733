//! IPv4 packets as bytes: checks on the way in; checksums and segmentation on the way out.

use alloc::vec::Vec;
use core::net::Ipv4Addr;

use smoltcp::phy::ChecksumCapabilities;
pub use smoltcp::wire::{IPV4_HEADER_LEN as IP_HEADER, TCP_HEADER_LEN as TCP_HEADER, UDP_HEADER_LEN as UDP_HEADER};
use smoltcp::wire::{IpProtocol, Ipv4Packet, Ipv4Repr, TcpPacket, checksum};

/// The largest packet that Ethernet carries whole.
pub const MTU: usize = 1500;
const TIME_TO_LIVE: u8 = 64;
/// Where each protocol's header keeps its checksum.
const TCP_CHECKSUM: usize = 16;
const UDP_CHECKSUM: usize = 6;

/// Writes a packet into a buffer of just its length.
pub type Fill<'a> = &'a mut dyn FnMut(&mut [u8]);

/// Has a packet written to the heap, where it can wait.
pub fn gather(len: usize, fill: Fill<'_>) -> Vec<u8> {
    let mut bytes = alloc::vec![0; len];
    fill(&mut bytes);
    bytes
}

/// Why a packet is dropped unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Malformed,
    Unsupported,
}

/// A whole packet with sound lengths and checksums.
#[derive(Debug)]
pub struct Packet<'a> {
    pub source: Ipv4Addr,
    pub destination: Ipv4Addr,
    pub protocol: IpProtocol,
    pub header_len: usize,
    /// Header and payload, without the link's padding.
    pub bytes: &'a mut [u8],
}

impl<'a> Packet<'a> {
    /// Checks a packet. `verified` says that the card has checked the TCP or UDP checksum.
    #[inline]
    pub fn parse(bytes: &'a mut [u8], verified: bool) -> Result<Self, Fault> {
        let view = Ipv4Packet::new_checked(&*bytes).map_err(|_| Fault::Malformed)?;
        let (header_len, len) = (usize::from(view.header_len()), usize::from(view.total_len()));
        if view.version() != 4 || header_len < IP_HEADER || checksum::data(&bytes[..header_len]) != !0 {
            return Err(Fault::Malformed);
        }
        if view.more_frags() || view.frag_offset() != 0 {
            return Err(Fault::Unsupported);
        }
        let (source, destination, protocol) = (view.src_addr(), view.dst_addr(), view.next_header());
        let payload = &bytes[header_len..len];
        let summed = match protocol {
            IpProtocol::Tcp => true,
            // A UDP sender may leave the checksum out.
            IpProtocol::Udp => payload.get(UDP_CHECKSUM..UDP_HEADER) != Some(&[0, 0]),
            _ => false,
        };
        if summed && !verified && checksum::combine(&[pseudo_header(&view), checksum::data(payload)]) != !0 {
            return Err(Fault::Malformed);
        }
        Ok(Self { source, destination, protocol, header_len, bytes: &mut bytes[..len] })
    }

    #[inline]
    pub fn payload(&self) -> &[u8] {
        &self.bytes[self.header_len..]
    }
}

#[inline]
fn pseudo_header(view: &Ipv4Packet<&[u8]>) -> u16 {
    let len = view.total_len() - u16::from(view.header_len());
    checksum::pseudo_header_v4(&view.src_addr(), &view.dst_addr(), view.next_header(), len.into())
}

/// Writes the IP header of a packet that fills `bytes`, and returns the room for its payload.
#[inline]
pub fn begin(bytes: &mut [u8], source: Ipv4Addr, destination: Ipv4Addr, protocol: IpProtocol) -> &mut [u8] {
    let payload_len = bytes.len() - IP_HEADER;
    let header = Ipv4Repr {
        src_addr: source,
        dst_addr: destination,
        next_header: protocol,
        payload_len,
        hop_limit: TIME_TO_LIVE,
    };
    header.emit(&mut Ipv4Packet::new_unchecked(&mut *bytes), &ChecksumCapabilities::ignored());
    &mut bytes[IP_HEADER..]
}

/// Where in the payload the checksum of `protocol` lies, if [`finish`] fills it in.
#[inline]
pub fn checksum_offset(protocol: IpProtocol) -> Option<usize> {
    match protocol {
        IpProtocol::Tcp => Some(TCP_CHECKSUM),
        IpProtocol::Udp => Some(UDP_CHECKSUM),
        _ => None,
    }
}

/// Numbers an outgoing packet and fills in its checksums. With `offloaded`, the card sums the payload.
#[inline]
pub fn finish(bytes: &mut [u8], ident: u16, offloaded: bool) {
    let mut view = Ipv4Packet::new_unchecked(&mut *bytes);
    // There is no path MTU discovery, so a router must be free to fragment.
    view.set_dont_frag(false);
    view.set_ident(ident);
    view.fill_checksum();
    let Some(offset) = checksum_offset(view.next_header()) else { return };
    let field = IP_HEADER + offset..IP_HEADER + offset + size_of::<u16>();
    let partial = pseudo_header(&Ipv4Packet::new_unchecked(bytes));
    bytes[field.clone()].copy_from_slice(&partial.to_be_bytes());
    if !offloaded {
        // UDP reads zero as no checksum; all ones is the same number.
        let sum = Some(!checksum::data(&bytes[IP_HEADER..])).filter(|&sum| sum != 0 || offset == TCP_CHECKSUM);
        bytes[field].copy_from_slice(&sum.unwrap_or(!0).to_be_bytes());
    }
}

/// Cuts a TCP packet without options into packets of at most `size` bytes of data, for a card that cannot.
pub fn split(bytes: &[u8], size: usize, mut send: impl FnMut(usize, Fill<'_>)) {
    let (headers, data) = bytes.split_at(IP_HEADER + TCP_HEADER);
    for (offset, chunk) in (0..).step_by(size).zip(data.chunks(size)) {
        let len = headers.len() + chunk.len();
        send(len, &mut |part| {
            part[..headers.len()].copy_from_slice(headers);
            part[headers.len()..].copy_from_slice(chunk);
            Ipv4Packet::new_unchecked(&mut *part).set_total_len(len as u16);
            let mut tcp = TcpPacket::new_unchecked(&mut part[IP_HEADER..]);
            tcp.set_seq_number(tcp.seq_number() + offset);
            if offset + chunk.len() < data.len() {
                tcp.set_fin(false);
                tcp.set_psh(false);
            }
        });
    }
}
