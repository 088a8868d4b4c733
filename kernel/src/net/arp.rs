//! The ARP table (RFC 826): the Ethernet address of each neighbour, and the packets that wait for one.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::net::Ipv4Addr;

use smoltcp::wire::{ArpOperation, ArpPacket, ArpRepr, EthernetAddress, EthernetProtocol};

use super::ip::Shape;
use super::link::{self, Link};
use super::packet::{self, Fill};
use super::stats::COUNT;
use super::timer::{self, Task};
use super::{config, icmp};
use crate::arch::SpinLock;
use crate::io::ErrorKind;
use crate::time::{Duration, Instant};

const MAX_NEIGHBOURS: usize = 1024;
/// Hosts that merely ask for our address get this many of the entries.
const MAX_UNSOLICITED: usize = MAX_NEIGHBOURS / 2;
/// The bytes of all packets that wait for a reply.
const MAX_HELD: usize = 1 << 20;
/// After this an entry is checked again if it is in use, and else forgotten.
const LIFETIME: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(1);
const MAX_REQUESTS: u8 = 3;
const MESSAGE_LEN: usize = 28;

struct Neighbour {
    mac: Option<EthernetAddress>,
    /// Whether it was looked up since its last reply.
    used: bool,
    /// Requests since its last reply.
    requests: u8,
    due: Instant,
    held: Vec<(Shape, Vec<u8>)>,
}

struct Table {
    neighbours: BTreeMap<Ipv4Addr, Neighbour>,
    held_bytes: usize,
}

static TABLE: SpinLock<Table> = SpinLock::new(Table { neighbours: BTreeMap::new(), held_bytes: 0 });

impl Table {
    /// Each entry has one timer, from now until `visit` removes it.
    fn insert(&mut self, address: Ipv4Addr, requests: u8, now: Instant) {
        let due = now + RETRY;
        self.neighbours.insert(address, Neighbour { mac: None, used: false, requests, due, held: Vec::new() });
        COUNT.neighbours.add(1);
        timer::schedule(Task::Neighbour(address), due);
    }
}

/// Returns the address of `neighbour`. If it is not known, asks for it and keeps the packet until the reply comes.
pub(super) fn resolve_or_hold(
    link: &Link,
    neighbour: Ipv4Addr,
    now: Instant,
    shape: Shape,
    fill: Fill<'_>,
) -> Option<EthernetAddress> {
    let table = &mut *TABLE.lock();
    if !table.neighbours.contains_key(&neighbour) && table.neighbours.len() < MAX_NEIGHBOURS {
        table.insert(neighbour, 1, now);
        send(link, ArpOperation::Request, EthernetAddress::BROADCAST, neighbour);
    }
    match table.neighbours.get_mut(&neighbour) {
        Some(Neighbour { mac: Some(mac), used, .. }) => {
            *used = true;
            return Some(*mac);
        }
        Some(entry) if table.held_bytes + shape.len <= MAX_HELD => {
            table.held_bytes += shape.len;
            entry.held.push((shape, packet::gather(shape.len, fill)));
        }
        _ => {
            packet::gather(shape.len, fill);
            COUNT.over_limit.add(1);
        }
    }
    None
}

pub(super) fn input(link: &Link, bytes: &[u8], now: Instant) {
    let message = ArpPacket::new_checked(bytes).and_then(|packet| ArpRepr::parse(&packet));
    let Ok(ArpRepr::EthernetIpv4 {
        operation,
        source_hardware_addr: mac,
        source_protocol_addr: sender,
        target_protocol_addr: target,
        ..
    }) = message
    else {
        return COUNT.malformed.add(1);
    };
    if !mac.is_unicast() {
        return COUNT.malformed.add(1);
    }
    let asks_us = operation == ArpOperation::Request && Some(target) == config::address();
    if asks_us {
        send(link, ArpOperation::Reply, mac, sender);
    }
    let worth_learning = asks_us && config::next_hop(sender) == config::NextHop::Neighbour(sender);
    let table = &mut *TABLE.lock();
    if worth_learning && !table.neighbours.contains_key(&sender) && table.neighbours.len() < MAX_UNSOLICITED {
        table.insert(sender, 0, now);
    }
    let Some(entry) = table.neighbours.get_mut(&sender) else { return };
    (entry.mac, entry.used, entry.requests, entry.due) = (Some(mac), false, 0, now + LIFETIME);
    for (shape, packet) in core::mem::take(&mut entry.held) {
        table.held_bytes -= shape.len;
        link.send_ip(mac, shape, &mut |room| room.copy_from_slice(&packet));
    }
}

/// Asks again, or gives up and tells the senders of what was held.
pub(super) fn visit(address: Ipv4Addr, now: Instant) {
    let mut table = TABLE.lock();
    let (Some(link), Some(entry)) = (link::get(), table.neighbours.get_mut(&address)) else { return };
    if entry.due <= now && entry.requests < MAX_REQUESTS && (entry.used || entry.mac.is_none()) {
        (entry.requests, entry.due) = (entry.requests + 1, now + RETRY);
        send(link, ArpOperation::Request, EthernetAddress::BROADCAST, address);
    }
    if entry.due > now {
        return timer::schedule(Task::Neighbour(address), entry.due);
    }
    let held = core::mem::take(&mut entry.held);
    table.neighbours.remove(&address);
    table.held_bytes -= held.iter().map(|(shape, _)| shape.len).sum::<usize>();
    drop(table);
    COUNT.neighbours.subtract(1);
    COUNT.unreachable.add(held.len());
    held.iter().for_each(|(_, packet)| icmp::report(packet, ErrorKind::HostUnreachable));
}

fn send(link: &Link, operation: ArpOperation, to: EthernetAddress, target: Ipv4Addr) {
    let message = ArpRepr::EthernetIpv4 {
        operation,
        source_hardware_addr: link.mac,
        source_protocol_addr: config::address().unwrap_or(Ipv4Addr::UNSPECIFIED),
        target_hardware_addr: if to.is_broadcast() { EthernetAddress::default() } else { to },
        target_protocol_addr: target,
    };
    let mut bytes = [0; MESSAGE_LEN];
    message.emit(&mut ArpPacket::new_unchecked(&mut bytes));
    link.send(to, EthernetProtocol::Arp, &bytes);
}
