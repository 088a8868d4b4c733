//! Every connection, by its key. The table is in shards, so that connections seldom share a lock.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::SocketAddrV4;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hashbrown::HashTable;

use super::super::random;
use super::super::stats::COUNT;
use super::connection::Connection;
use super::segment::Key;
use crate::arch::SpinLock;

const SHARDS: usize = 256;
/// Bits that a shard's own table does not use.
const SHARD_SHIFT: u32 = 40;
/// An empty shard with room for more than this gives its memory back.
const KEPT_CAPACITY: usize = 16;

#[repr(align(64))]
struct Shard(SpinLock<HashTable<(Key, Arc<Connection>)>>);

static TABLE: [Shard; SHARDS] = [const { Shard(SpinLock::new(HashTable::new())) }; _];
/// Secret, so that a peer cannot choose keys that collide.
static SECRET: [AtomicU64; 2] = [const { AtomicU64::new(0) }; _];

pub(super) fn start() {
    SECRET.iter().for_each(|word| word.store(random::next(), Relaxed));
}

#[inline]
pub(super) fn hash(key: Key) -> u64 {
    let word = |address: SocketAddrV4| u64::from(address.ip().to_bits()) << u16::BITS | u64::from(address.port());
    let fold = |a: u64, b: u64| {
        let (low, high) = a.carrying_mul(b, 0);
        low ^ high
    };
    let (first, second) = (SECRET[0].load(Relaxed), SECRET[1].load(Relaxed));
    fold(fold(word(key.local) ^ first, word(key.remote) ^ second), first | 1)
}

#[inline]
fn locate(key: Key) -> (&'static Shard, u64) {
    let hash = hash(key);
    (&TABLE[(hash >> SHARD_SHIFT) as usize % SHARDS], hash)
}

#[inline]
pub(super) fn find(key: Key) -> Option<Arc<Connection>> {
    let (shard, hash) = locate(key);
    shard.0.lock().find(hash, |entry| entry.0 == key).map(|entry| Arc::clone(&entry.1))
}

/// Returns `false` if the key is taken, or memory is short.
pub(super) fn insert(key: Key, connection: &Arc<Connection>) -> bool {
    let (shard, at) = locate(key);
    let mut shard = shard.0.lock();
    let room = shard.find(at, |entry| entry.0 == key).is_none() && shard.try_reserve(1, |entry| hash(entry.0)).is_ok();
    if room {
        shard.insert_unique(at, (key, Arc::clone(connection)), |entry| hash(entry.0));
        COUNT.connections.add(1);
    }
    room
}

pub(super) fn remove(key: Key) {
    let (shard, at) = locate(key);
    let mut shard = shard.0.lock();
    if let Ok(entry) = shard.find_entry(at, |entry| entry.0 == key) {
        entry.remove();
        COUNT.connections.subtract(1);
    }
    if shard.is_empty() && shard.capacity() > KEPT_CAPACITY {
        *shard = HashTable::new();
    }
}

/// The connections, with no lock held between them.
pub(super) fn all() -> impl Iterator<Item = Arc<Connection>> {
    TABLE.iter().flat_map(|shard| shard.0.lock().iter().map(|entry| Arc::clone(&entry.1)).collect::<Vec<_>>())
}
