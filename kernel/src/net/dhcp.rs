//! The DHCP client: smoltcp's, on an interface of its own that sees only DHCP and ARP replies.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::net::Ipv4Addr;

use smoltcp::iface::{self, Interface, SocketSet};
use smoltcp::phy::{self, Checksum, DeviceCapabilities, Medium};
use smoltcp::socket::dhcpv4::{Event, RetryConfig, Socket};
use smoltcp::time;
use smoltcp::wire::{
    ArpOperation, ArpPacket, DHCP_CLIENT_PORT, DHCP_SERVER_PORT, ETHERNET_HEADER_LEN as HEADER, EthernetFrame,
    IpProtocol, Ipv4Packet, UdpPacket,
};

use super::config::{self, Config};
use super::link::Link;
use super::packet::{IP_HEADER, MTU, Packet, UDP_HEADER};
use super::stats::COUNT;
use super::{idle_wait, random};
use crate::eprintln;
use crate::sched::Monitor;
use crate::time::{Duration, Instant};

const RETRY: time::Duration = time::Duration::from_secs(2);
/// After this long without an address the console says why the program seems to hang.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_FRAMES: usize = 16;

/// Frames for the client, if it runs.
static INBOX: Monitor<Option<VecDeque<Vec<u8>>>> = Monitor::new(None);

/// Whether an unchecked IP packet looks like a DHCP server's.
#[inline]
pub(super) fn is_reply(bytes: &[u8]) -> bool {
    bytes.get(IP_HEADER..IP_HEADER + UDP_HEADER).map(UdpPacket::new_unchecked).is_some_and(|udp| {
        Ipv4Packet::new_unchecked(bytes).next_header() == IpProtocol::Udp
            && (udp.src_port(), udp.dst_port()) == (DHCP_SERVER_PORT, DHCP_CLIENT_PORT)
    })
}

pub(super) fn input(frame: &mut [u8], verified: bool) {
    match Packet::parse(&mut frame[HEADER..], verified) {
        Ok(_) => post(frame),
        Err(_) => COUNT.malformed.add(1),
    }
}

/// A renewal goes straight to the server, whose address the client asks for itself.
pub(super) fn overhear(frame: &[u8]) {
    if ArpPacket::new_checked(&frame[HEADER..]).is_ok_and(|arp| arp.operation() == ArpOperation::Reply) {
        post(frame);
    }
}

fn post(frame: &[u8]) {
    let mut inbox = INBOX.lock();
    if let Some(frames) = inbox.as_mut().filter(|frames| frames.len() < MAX_FRAMES) {
        frames.push_back(frame.to_vec());
        inbox.wake_one(0);
    }
}

/// Gets a lease and keeps it. `dns_servers`, unless empty, replace those of the lease.
pub(super) fn run(link: &'static Link, dns_servers: &[Ipv4Addr]) {
    *INBOX.lock() = Some(VecDeque::new());
    let clock = || time::Instant::from_micros((Instant::now().as_nanos() / 1000) as i64);
    let mut wire = Wire(link);
    let mut settings = iface::Config::new(link.mac.into());
    settings.random_seed = random::next();
    let mut interface = Interface::new(settings, &mut wire, clock());
    let (mut socket, mut retry) = (Socket::new(), RetryConfig::default());
    (retry.discover_timeout, retry.initial_request_timeout) = (RETRY, RETRY);
    socket.set_retry_config(retry);
    let mut sockets = SocketSet::new(Vec::new());
    let handle = sockets.add(socket);
    let mut complain_at = Some(Instant::now() + PATIENCE);
    loop {
        interface.poll(clock(), &mut wire, &mut sockets);
        if let Some(event) = sockets.get_mut::<Socket>(handle).poll() {
            apply(&mut interface, event, dns_servers);
        }
        if complain_at.take_if(|at| *at <= Instant::now()).is_some() && config::address().is_none() {
            eprintln!("hata: still waiting for a DHCP server; hata.ip=ADDRESS/PREFIX sets an address instead");
        }
        let delay = interface.poll_delay(clock(), &sockets).map(Duration::from);
        let wait = idle_wait(super::deadline(delay));
        _ = INBOX.lock().wait_for(0, wait, |inbox| inbox.as_ref()?.front().map(drop));
    }
}

fn apply(interface: &mut Interface, event: Event<'_>, dns_servers: &[Ipv4Addr]) {
    interface.update_ip_addrs(|addresses| addresses.clear());
    interface.routes_mut().remove_default_ipv4_route();
    let Event::Configured(lease) = event else { return config::set(None) };
    interface.update_ip_addrs(|addresses| addresses.extend([lease.address.into()]));
    if let Some(router) = lease.router {
        _ = interface.routes_mut().add_default_ipv4_route(router);
    }
    config::set(Some(Config {
        address: lease.address.address(),
        prefix_len: lease.address.prefix_len(),
        gateway: lease.router,
        dns_servers: if dns_servers.is_empty() { &lease.dns_servers[..] } else { dns_servers }.to_vec(),
    }));
}

#[derive(Clone, Copy)]
struct Wire(&'static Link);

struct Frame(Vec<u8>);

impl phy::Device for Wire {
    type RxToken<'a> = Frame;
    type TxToken<'a> = Self;

    fn receive(&mut self, _: time::Instant) -> Option<(Frame, Self)> {
        Some((Frame(INBOX.lock().as_mut()?.pop_front()?), *self))
    }

    fn transmit(&mut self, _: time::Instant) -> Option<Self> {
        Some(*self)
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        (capabilities.medium, capabilities.max_transmission_unit) = (Medium::Ethernet, HEADER + MTU);
        // `input` has checked it, and one that a card vouches for may be unfinished.
        capabilities.checksum.udp = Checksum::Tx;
        capabilities
    }
}

impl phy::RxToken for Frame {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl phy::TxToken for Wire {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, write: F) -> R {
        let mut bytes = alloc::vec![0; len];
        let result = write(&mut bytes);
        let frame = EthernetFrame::new_unchecked(&bytes);
        self.0.send(frame.dst_addr(), frame.ethertype(), frame.payload());
        result
    }
}
