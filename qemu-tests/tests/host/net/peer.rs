//! A host that sends just the frames that a test scripts, on a wire that QEMU carries over a loopback socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use anyhow::bail;
use qemu_tests::{Result, *};
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::*;

use super::{CONTROL, PATIENCE, counter};

pub const GUEST: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 15);
pub const HOST: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 2);
const HOST_MAC: EthernetAddress = EthernetAddress([2, 0, 0, 0, 0, 2]);
const GUEST_MAC: EthernetAddress = EthernetAddress([0x52, 0x54, 0, 0x12, 0x34, 0x56]);
const ORDERS_FROM: u16 = 2000;
pub const VIRTIO: &str = "virtio-net-pci";
pub const MSS: usize = 1460;

/// A TCP segment from the guest.
#[derive(Debug)]
pub struct Segment {
    /// Our port.
    pub port: u16,
    pub control: TcpControl,
    pub seq: TcpSeqNumber,
    pub ack: Option<TcpSeqNumber>,
    pub window: usize,
    pub scale: Option<u8>,
    pub data: Vec<u8>,
}

/// Our end of a connection, which a test moves along by hand.
#[derive(Clone, Copy)]
pub struct Flow {
    pub port: u16,
    pub guest_port: u16,
    pub seq: TcpSeqNumber,
    pub ack: Option<TcpSeqNumber>,
    pub window: u16,
}

impl Flow {
    pub fn new(port: u16, guest_port: u16) -> Self {
        // Close to where the numbers wrap.
        Self { port, guest_port, seq: TcpSeqNumber(-100), ack: None, window: u16::MAX }
    }

    /// The frame of the next segment.
    pub fn frame(&self, control: TcpControl, data: &[u8]) -> Vec<u8> {
        let is_syn = control == TcpControl::Syn;
        let tcp = TcpRepr {
            src_port: self.port,
            dst_port: self.guest_port,
            control,
            seq_number: self.seq,
            ack_number: self.ack,
            window_len: self.window,
            window_scale: is_syn.then_some(0),
            max_seg_size: is_syn.then_some(MSS as u16),
            sack_permitted: is_syn,
            sack_ranges: [None; 3],
            timestamp: None,
            payload: data,
        };
        ip_frame(IpProtocol::Tcp, tcp.buffer_len(), |bytes| {
            tcp.emit(&mut TcpPacket::new_unchecked(bytes), &HOST.into(), &GUEST.into(), &Default::default());
        })
    }
}

fn frame(protocol: EthernetProtocol, len: usize, fill: impl FnOnce(&mut [u8])) -> Vec<u8> {
    let mut frame = EthernetFrame::new_unchecked(vec![0; ETHERNET_HEADER_LEN + len]);
    EthernetRepr { src_addr: HOST_MAC, dst_addr: GUEST_MAC, ethertype: protocol }.emit(&mut frame);
    fill(frame.payload_mut());
    frame.into_inner()
}

pub fn ip_frame(protocol: IpProtocol, len: usize, fill: impl FnOnce(&mut [u8])) -> Vec<u8> {
    frame(EthernetProtocol::Ipv4, IPV4_HEADER_LEN + len, |bytes| {
        let header =
            Ipv4Repr { src_addr: HOST, dst_addr: GUEST, next_header: protocol, payload_len: len, hop_limit: 64 };
        header.emit(&mut Ipv4Packet::new_unchecked(&mut *bytes), &Default::default());
        fill(&mut bytes[IPV4_HEADER_LEN..]);
    })
}

pub fn udp_frame(port: u16, data: &[u8]) -> Vec<u8> {
    datagram(ORDERS_FROM, port, data)
}

pub fn datagram(src_port: u16, dst_port: u16, data: &[u8]) -> Vec<u8> {
    ip_frame(IpProtocol::Udp, UDP_HEADER_LEN + data.len(), |bytes| {
        let (udp, sums) = (UdpRepr { src_port, dst_port }, ChecksumCapabilities::default());
        let fill = |room: &mut [u8]| room.copy_from_slice(data);
        udp.emit(&mut UdpPacket::new_unchecked(bytes), &HOST.into(), &GUEST.into(), data.len(), fill, &sums);
    })
}

pub fn arp_frame(operation: ArpOperation, sender: Ipv4Addr) -> Vec<u8> {
    let arp = ArpRepr::EthernetIpv4 {
        operation,
        source_hardware_addr: HOST_MAC,
        source_protocol_addr: sender,
        target_hardware_addr: GUEST_MAC,
        target_protocol_addr: GUEST,
    };
    frame(EthernetProtocol::Arp, arp.buffer_len(), |bytes| arp.emit(&mut ArpPacket::new_unchecked(bytes)))
}

pub struct Peer {
    pub guest: Guest,
    /// Each frame follows its length.
    wire: BufReader<TcpStream>,
}

impl Peer {
    /// Boots `netprobe` with a card of this model.
    pub fn boot(machine: Machine, card: &str) -> Result<Self> {
        Self::boot_program(machine, card, &example("netprobe")?)
    }

    pub fn boot_program(machine: Machine, card: &str, program: &Program) -> Result<Self> {
        let mut peer = Self::start(machine.args([format!("hata.ip={GUEST}/16")]), card, program)?;
        peer.guest.wait_for("listening")?;
        Ok(peer)
    }

    /// Starts a guest, and gives it no address.
    pub fn start(machine: Machine, card: &str, program: &Program) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let netdev = format!("socket,id=wire,connect={}", listener.local_addr()?);
        let device = format!("{card},netdev=wire,romfile=,mac={}", GUEST_MAC.to_string().replace('-', ":"));
        let machine = machine.nic(Nic::None).qemu_args(["-netdev", &netdev, "-device", &device]);
        let guest = machine.boot(program)?;
        let (wire, _) = listener.accept()?;
        wire.set_nodelay(true)?;
        wire.set_read_timeout(Some(PATIENCE))?;
        wire.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { guest, wire: BufReader::new(wire) })
    }

    pub fn send_frame(&mut self, frame: &[u8]) -> Result<()> {
        Ok(self.wire.get_mut().write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())?)
    }

    /// Sends the next segment of `flow`.
    pub fn send(&mut self, flow: &mut Flow, control: TcpControl, data: &[u8]) -> Result<()> {
        self.send_frame(&flow.frame(control, data))?;
        flow.seq += data.len() + control.len();
        Ok(())
    }

    /// Answers ARP, and passes over packets until `pick` takes one.
    fn receive<T>(&mut self, mut pick: impl FnMut(IpProtocol, &[u8]) -> Result<Option<T>>) -> Result<T> {
        let start = std::time::Instant::now();
        while start.elapsed() < PATIENCE {
            let mut len = [0; 4];
            self.wire.read_exact(&mut len).map_err(|error| anyhow::anyhow!("{error}\n{}", self.guest.output()))?;
            let mut bytes = vec![0; u32::from_be_bytes(len) as usize];
            self.wire.read_exact(&mut bytes)?;
            let frame = EthernetFrame::new_checked(&bytes[..])?;
            if frame.ethertype() == EthernetProtocol::Arp {
                let arp = ArpPacket::new_checked(frame.payload())?;
                if arp.operation() == ArpOperation::Request && arp.target_protocol_addr() == HOST.octets() {
                    self.send_frame(&arp_frame(ArpOperation::Reply, HOST))?;
                }
                continue;
            }
            let packet = Ipv4Packet::new_checked(frame.payload())?;
            assert!(packet.verify_checksum());
            if [HOST, Ipv4Addr::BROADCAST].contains(&packet.dst_addr())
                && let Some(picked) = pick(packet.next_header(), packet.payload())?
            {
                return Ok(picked);
            }
        }
        bail!("the guest never sent what was expected")
    }

    /// The next TCP segment that `wanted` accepts.
    pub fn expect(&mut self, mut wanted: impl FnMut(&Segment) -> bool) -> Result<Segment> {
        self.receive(|protocol, bytes| {
            if protocol != IpProtocol::Tcp {
                return Ok(None);
            }
            let tcp =
                TcpRepr::parse(&TcpPacket::new_checked(bytes)?, &GUEST.into(), &HOST.into(), &Default::default())?;
            let segment = Segment {
                port: tcp.dst_port,
                control: tcp.control.quash_psh(),
                seq: tcp.seq_number,
                ack: tcp.ack_number,
                window: tcp.window_len.into(),
                scale: tcp.window_scale,
                data: tcp.payload.to_vec(),
            };
            Ok(wanted(&segment).then_some(segment))
        })
    }

    /// Sends a SYN, and waits for the answer but does not acknowledge it.
    pub fn half_open(&mut self, mut flow: Flow) -> Result<Flow> {
        self.send(&mut flow, TcpControl::Syn, b"")?;
        let answer = self.expect(|segment| segment.port == flow.port && segment.control == TcpControl::Syn)?;
        assert_eq!((answer.ack, answer.scale), (Some(flow.seq), Some(0)));
        Ok(Flow { ack: Some(answer.seq + 1), ..flow })
    }

    /// Connects, and sends `first`.
    pub fn open(&mut self, port: u16, guest_port: u16, first: &[u8]) -> Result<Flow> {
        let mut flow = self.half_open(Flow::new(port, guest_port))?;
        self.send(&mut flow, TcpControl::None, first)?;
        Ok(flow)
    }

    /// Acknowledges all that the guest sends on `flow`, up to its FIN, and returns that.
    pub fn read_to_end(&mut self, flow: &mut Flow) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        loop {
            let is_next = |s: &Segment| Some(s.seq) == flow.ack && (!s.data.is_empty() || s.control == TcpControl::Fin);
            let segment = self.expect(|segment| segment.port == flow.port && is_next(segment))?;
            flow.ack = Some(segment.seq + segment.data.len() + segment.control.len());
            data.extend(segment.data);
            self.send(flow, TcpControl::None, b"")?;
            if segment.control == TcpControl::Fin {
                return Ok(data);
            }
        }
    }

    pub fn order(&mut self, order: &str) -> Result<String> {
        self.send_frame(&udp_frame(CONTROL, order.as_bytes()))?;
        self.answer()
    }

    /// The guest's next answer to an order.
    pub fn answer(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.datagram_to(ORDERS_FROM)?.1).into())
    }

    /// The guest's port and the data, of its next datagram to our `port`.
    pub fn datagram_to(&mut self, port: u16) -> Result<(u16, Vec<u8>)> {
        self.receive(|protocol, bytes| {
            let udp = (protocol == IpProtocol::Udp).then(|| UdpPacket::new_checked(bytes)).transpose()?;
            Ok(udp.filter(|udp| udp.dst_port() == port).map(|udp| (udp.src_port(), udp.payload().to_vec())))
        })
    }

    /// Repeats an order until the guest sends anything at all. It is for one that may not have its address yet.
    pub fn order_until_answered(&mut self, order: &str) -> Result<String> {
        self.wire.get_ref().set_read_timeout(Some(Duration::from_millis(100)))?;
        super::eventually("the guest answers", || {
            self.send_frame(&udp_frame(CONTROL, order.as_bytes()))?;
            Ok(self.wire.fill_buf().is_ok())
        })?;
        self.wire.get_ref().set_read_timeout(Some(PATIENCE))?;
        self.answer()
    }

    pub fn counter(&mut self, name: &str) -> Result<usize> {
        counter(&self.order("stats")?, name)
    }
}
