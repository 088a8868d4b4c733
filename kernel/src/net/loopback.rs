//! Packets from this machine to itself. Their sender holds its connection's lock, so a thread delivers them.

use alloc::vec::Vec;

use smoltcp::wire::Ipv4Packet;

use super::packet::{IP_HEADER, Packet};
use super::stats::COUNT;
use super::{idle_wait, ip};
use crate::sched::Monitor;
use crate::time::Instant;

/// The share of RAM that may wait for delivery.
const QUEUE_SHARE: usize = 32;
/// What may wait while the heap is down to its reserve.
const SHORT_BYTES: usize = 32 << 10;

struct Queue {
    packets: Vec<Vec<u8>>,
    bytes: usize,
}

static QUEUE: Monitor<Queue> = Monitor::new(Queue { packets: Vec::new(), bytes: 0 });

pub(super) fn send(packet: Vec<u8>) {
    let mut queue = QUEUE.lock();
    if queue.bytes + packet.len() > super::ram() / QUEUE_SHARE
        || queue.bytes > SHORT_BYTES && crate::memory::heap::is_short()
    {
        return COUNT.over_limit.add(1);
    }
    queue.bytes += packet.len();
    queue.packets.push(packet);
    queue.wake_one(0);
}

pub(super) fn run() {
    loop {
        let taken = QUEUE.lock().wait_for(0, idle_wait(None), |queue| {
            queue.bytes = 0;
            Some(core::mem::take(&mut queue.packets)).filter(|packets| !packets.is_empty())
        });
        let now = Instant::now();
        for mut bytes in taken.into_iter().flatten() {
            let view = Ipv4Packet::new_unchecked(&bytes);
            let (source, destination, protocol) = (view.src_addr(), view.dst_addr(), view.next_header());
            ip::deliver(Packet { source, destination, protocol, header_len: IP_HEADER, bytes: &mut bytes }, now);
        }
    }
}
