//! Engines in three sizes: spares for each core, and a budget for those in use.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::super::ram;
use super::super::stats::COUNT;
use super::engine::{Buffers, Engine};
use crate::arch::{self, SpinLock};
use crate::memory::heap;

const KIB: usize = 1024;
/// The share of RAM that engines in use may take.
const BUDGET_SHARE: usize = 4;
/// The share of RAM that is kept in spares of each size. A new engine costs far more than its first exchange.
const SPARE_SHARE: usize = 128;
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

#[repr(align(128))]
#[expect(clippy::vec_box, reason = "the box moves on to a connection")]
struct Shelf(SpinLock<[Vec<Box<Engine>>; Size::ALL.len()]>);

static SPARES: [Shelf; SHELVES] = [const { Shelf(SpinLock::new([const { Vec::new() }; _])) }; _];

fn shelf() -> &'static Shelf {
    &SPARES[arch::core_id() % SHELVES]
}

/// Lends an engine, if the budget and the heap allow one of this size.
pub(super) fn take(size: Size) -> Option<Box<Engine>> {
    if pressure() >= if size == Size::Small { Pressure::Full } else { Pressure::Heavy } {
        return None;
    }
    let fits_reserve = || size == Size::Small && COUNT.buffer_bytes.get() < RESERVE_BYTES;
    let spare = shelf().0.lock()[size as usize].pop();
    let engine = spare
        .or_else(|| (fits_reserve() || !heap::is_short()).then(|| Engine::new(size.buffers()).map(Box::new))?)?;
    COUNT.buffer_bytes.add(size.bytes());
    Some(engine)
}

pub(super) fn give_back(engine: Box<Engine>, size: Size) {
    COUNT.buffer_bytes.subtract(size.bytes());
    let spares = &mut shelf().0.lock()[size as usize];
    if (spares.len() + 1) * size.bytes() <= ram() / SPARE_SHARE / arch::core_count().min(SHELVES) {
        spares.push(engine);
    }
}
