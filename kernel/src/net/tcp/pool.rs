//! Engines and the stores of spools, in three sizes: spares for each core, and a budget for those in use.

use alloc::boxed::Box;
use alloc::vec::Vec;

use hata_drivers::net::Store;

use super::super::ram;
use super::super::stats::COUNT;
use super::engine::{Buffers, Engine};
use crate::arch::{self, SpinLock};
use crate::memory::heap;
use crate::pci::DmaBuffer;

const KIB: usize = 1024;
/// The share of RAM that those in use may take.
const BUDGET_SHARE: usize = 4;
/// The share of RAM that is kept in spares of each size. A new engine costs far more than its first exchange.
const SPARE_SHARE: usize = 256;
/// What small engines may take of the heap's reserve, so that connections go on, a few at a time, when it is full.
const RESERVE_BYTES: usize = 128 * KIB;
const SHELVES: usize = 16;

/// A connection starts small, and keeps the largest size that it has needed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Size {
    Small,
    Medium,
    Large,
}

impl Size {
    const ALL: [Self; 3] = [Self::Small, Self::Medium, Self::Large];

    #[inline]
    pub(super) const fn buffers(self) -> Buffers {
        match self {
            Self::Small => Buffers { receive: 8 * KIB as u16, send: 2 * KIB },
            Self::Medium => Buffers { receive: 16 * KIB as u16, send: 16 * KIB },
            Self::Large => Buffers { receive: u16::MAX, send: 256 * KIB },
        }
    }

    fn bytes(self) -> usize {
        usize::from(self.buffers().receive) + self.buffers().send
    }

    /// The size for this many bytes waiting to be sent.
    #[inline]
    pub(super) fn to_send(len: usize) -> Self {
        Self::ALL.into_iter().find(|size| len <= size.buffers().send).unwrap_or(Self::Large)
    }

    /// The size for a peer that has this many bytes waiting to be read. At half a window, the window holds it back.
    #[inline]
    pub(super) fn to_receive(len: usize) -> Self {
        Self::ALL.into_iter().find(|size| len < usize::from(size.buffers().receive) / 2).unwrap_or(Self::Large)
    }
}

/// How much of the budget is in use.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pressure {
    None,
    /// A quarter: connections freeze as soon as they can.
    Light,
    /// Half: only small engines are lent.
    Heavy,
    /// Three quarters: new connections are refused.
    Severe,
    /// All: a frozen connection waits for an engine.
    Full,
}

pub(super) fn pressure() -> Pressure {
    match 4 * COUNT.buffer_bytes.get() / (ram() / BUDGET_SHARE) {
        0 => Pressure::None,
        1 => Pressure::Light,
        2 => Pressure::Heavy,
        3 => Pressure::Severe,
        _ => Pressure::Full,
    }
}

/// Whether a few more bytes may be kept.
#[inline]
pub(super) fn has_room() -> bool {
    COUNT.buffer_bytes.get() < ram() / BUDGET_SHARE && !heap::is_short()
}

/// Each by size.
#[expect(clippy::vec_box, reason = "the box moves on to a connection")]
struct Spares {
    engines: [Vec<Box<Engine>>; Size::ALL.len()],
    stores: [Vec<Store>; Size::ALL.len()],
}

#[repr(align(128))]
struct Shelf(SpinLock<Spares>);

static SPARES: [Shelf; SHELVES] =
    [const { Shelf(SpinLock::new(Spares { engines: [const { Vec::new() }; _], stores: [const { Vec::new() }; _] })) };
        _];

fn shelf() -> &'static SpinLock<Spares> {
    &SPARES[arch::core_id() % SHELVES].0
}

/// Counts a spare as in use, or else a new one, if the heap allows.
fn lend<T>(spare: Option<T>, size: Size, make: impl FnOnce() -> Option<T>) -> Option<T> {
    let fits_reserve = || size == Size::Small && COUNT.buffer_bytes.get() < RESERVE_BYTES;
    let lent = spare.or_else(|| (fits_reserve() || !heap::is_short()).then(make)?);
    lent.inspect(|_| COUNT.buffer_bytes.add(size.bytes()))
}

fn keep<T>(spares: &mut Vec<T>, returned: T, bytes: usize) {
    COUNT.buffer_bytes.subtract(bytes);
    if (spares.len() + 1) * bytes <= ram() / SPARE_SHARE / arch::core_count().min(SHELVES) {
        spares.push(returned);
    }
}

fn affords(size: Size) -> bool {
    pressure() < if size == Size::Small { Pressure::Full } else { Pressure::Heavy }
}

/// Lends an engine, if the budget and the heap allow one of this size.
pub(super) fn take(size: Size) -> Option<Box<Engine>> {
    affords(size).then(|| take_regardless(size))?
}

/// Lends an engine, whatever the budget.
pub(super) fn take_regardless(size: Size) -> Option<Box<Engine>> {
    let spare = shelf().lock().engines[size as usize].pop();
    lend(spare, size, || Engine::new(size.buffers()).map(Box::new))
}

pub(super) fn give_back(engine: Box<Engine>, size: Size) {
    keep(&mut shelf().lock().engines[size as usize], engine, size.bytes());
}

/// Lends a store as long as an engine's send buffer. It counts for the whole engine, which may have to replace it.
pub(super) fn take_store(size: Size) -> Option<Store> {
    affords(size).then_some(())?;
    let mut spares = shelf().lock();
    let stores = &mut spares.stores[size as usize];
    // What the card has yet to send of one must not become another connection's data.
    let spare = stores.iter().rposition(|store| !store.is_lent()).map(|index| stores.swap_remove(index));
    drop(spares);
    lend(spare, size, || Store::new::<DmaBuffer>(size.buffers().send))
}

pub(super) fn give_back_store(store: Store, size: Size) {
    keep(&mut shelf().lock().stores[size as usize], store, size.bytes());
}
