//! A thread's state word: all that two threads ever race on.
//!
//! | Bit | Set by | Cleared by |
//! |---|---|---|
//! | `PARKED` | its carrier, once it has left the thread's stack | one waker, which must then queue the thread |
//! | `NOTIFIED` | a waker that finds it not parked | its carrier, in place of parking it |
//! | `PERMIT`, `INTERRUPT` | `unpark`, `interrupt` | the thread |
//! | `CANCELLED` | a scope | nobody |
//! | `JOINER` | the thread that waits for it | the same, unless `DONE` came first |
//! | `JOINED` | flipped by a thread that it waits for, on finishing | |
//! | `RESULT`, `PANICKED`, `DETACHED` | the thread; its handle. Whichever is second drops the result | nobody |
//! | `DONE`, the stop cause | its carrier | nobody |
//!
//! The upper bits count references; the running thread holds one. "New", "runnable" and "running" differ only in which
//! queue or core has the thread, so passing between them costs no atomic operation.

use crate::atomic::{AtomicU64, Ordering};

pub(super) const PARKED: u64 = 1 << 0;
const NOTIFIED: u64 = 1 << 1;
const PERMIT: u64 = 1 << 2;
const INTERRUPT: u64 = 1 << 3;
const CANCELLED: u64 = 1 << 4;
const JOINER: u64 = 1 << 5;
const JOINED: u64 = 1 << 6;
const RESULT: u64 = 1 << 7;
const PANICKED: u64 = 1 << 8;
const DETACHED: u64 = 1 << 9;
pub(super) const DONE: u64 = 1 << 10;
const CAUSE_SHIFT: u32 = 11;
const CAUSE_MASK: u64 = 0b111;
pub(super) const REFERENCE: u64 = 1 << 16;

/// Why a thread was stopped for good, without unwinding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    /// Its stack grew past its limit.
    Overflow = 1,
    /// No memory came free for its stack.
    OutOfMemory,
    /// It panicked where unwinding is impossible.
    Abort,
    /// A thread that borrowed from it was stopped.
    Scope,
}

/// What a waker leaves for the thread to find.
#[derive(Clone, Copy)]
pub enum Signal {
    /// Nothing: the thread looks at what it was waiting for.
    Plain,
    Permit,
    Interrupt,
    Cancel,
    Joined,
}

/// What a waker found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Woken {
    /// The thread was parked. The waker must queue it.
    Claimed,
    /// The thread will not stay parked next time.
    Awake,
    /// The thread will never run again.
    Gone,
}

/// The word at one moment.
#[derive(Clone, Copy)]
pub struct Snapshot(u64);

impl Snapshot {
    #[inline(always)]
    fn has(self, bits: u64) -> bool {
        self.0 & bits != 0
    }

    #[inline(always)]
    pub fn is_parked(self) -> bool {
        self.has(PARKED)
    }

    #[inline(always)]
    pub fn is_done(self) -> bool {
        self.has(DONE)
    }

    #[inline(always)]
    pub fn is_interrupted(self) -> bool {
        self.has(INTERRUPT | CANCELLED)
    }

    #[inline(always)]
    pub fn is_cancelled(self) -> bool {
        self.has(CANCELLED)
    }

    #[inline(always)]
    pub fn has_joiner(self) -> bool {
        self.has(JOINER)
    }

    /// Flips each time that a thread which this one joins tells it so.
    #[inline(always)]
    pub fn join_parity(self) -> bool {
        self.has(JOINED)
    }

    #[inline(always)]
    pub fn has_result(self) -> bool {
        self.has(RESULT)
    }

    #[inline(always)]
    pub fn has_panicked(self) -> bool {
        self.has(PANICKED)
    }

    #[inline(always)]
    pub fn is_detached(self) -> bool {
        self.has(DETACHED)
    }

    #[inline(always)]
    pub fn references(self) -> u64 {
        self.0 / REFERENCE
    }

    #[inline(always)]
    pub fn stop_cause(self) -> Option<StopCause> {
        use StopCause::*;
        let code = (self.0 >> CAUSE_SHIFT & CAUSE_MASK).checked_sub(1)?;
        [Overflow, OutOfMemory, Abort, Scope].get(code as usize).copied()
    }
}

/// The word.
#[repr(transparent)]
pub struct State(AtomicU64);

impl State {
    /// The state of a block that holds no thread.
    #[inline(always)]
    pub fn vacant() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Makes it a new thread's: one reference is its own, and one its handle's. An observer that sees that sees the
    /// rest of the block too.
    #[inline(always)]
    pub fn occupy(&self) {
        self.0.store(2 * REFERENCE, Ordering::Release);
    }

    /// Takes a reference for an observer, unless the thread is done or the block is free.
    #[inline]
    pub fn add_reference_if_live(&self) -> bool {
        let is_live = |word: u64| word & DONE == 0 && word >= REFERENCE;
        is_live(self.update(|old| is_live(old).then_some(old + REFERENCE)).0)
    }

    /// Claims the thread if it is parked, with no wake-up. The caller must [`Self::try_park`] it again, or queue it.
    pub fn try_hold(&self) -> bool {
        self.take(PARKED).is_parked()
    }

    #[inline(always)]
    pub fn get(&self) -> Snapshot {
        Snapshot(self.0.load(Ordering::Acquire))
    }

    /// Applies `change` unless it declines, and returns the word that it was given.
    #[inline(always)]
    fn update(&self, change: impl FnMut(u64) -> Option<u64>) -> Snapshot {
        Snapshot(self.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, change).unwrap_or_else(|old| old))
    }

    /// Parks the thread, unless a wake-up has come since it last tried.
    #[inline(always)]
    pub fn try_park(&self) -> bool {
        !self.update(|old| Some(if old & NOTIFIED != 0 { old - NOTIFIED } else { old | PARKED })).has(NOTIFIED)
    }

    /// Wakes the thread. Unless the result is `Claimed` or it holds a reference, the caller must not touch it again.
    #[inline(always)]
    pub fn wake(&self, signal: Signal) -> Woken {
        let is_gone = |word: u64| word & DONE != 0 || word < REFERENCE;
        let old = self.update(|old| {
            let woken = if old & PARKED != 0 { old - PARKED } else { old | NOTIFIED };
            (!is_gone(old)).then_some(match signal {
                Signal::Plain => woken,
                Signal::Permit => woken | PERMIT,
                Signal::Interrupt => woken | INTERRUPT,
                Signal::Cancel => woken | CANCELLED,
                Signal::Joined => woken ^ JOINED,
            })
        });
        match old {
            _ if old.is_parked() => Woken::Claimed,
            _ if is_gone(old.0) => Woken::Gone,
            _ => Woken::Awake,
        }
    }

    #[inline(always)]
    fn take(&self, bit: u64) -> Snapshot {
        self.update(|old| (old & bit != 0).then_some(old & !bit))
    }

    /// Uses up the permit, if there is one.
    #[inline(always)]
    pub fn take_permit(&self) -> bool {
        self.take(PERMIT).has(PERMIT)
    }

    /// Says whether the thread is interrupted, and clears that unless it is cancelled.
    #[inline(always)]
    pub fn take_interrupt(&self) -> bool {
        self.take(INTERRUPT).is_interrupted()
    }

    /// Promises to wait for [`Signal::Joined`], unless the thread is done.
    #[inline(always)]
    pub fn add_joiner(&self) -> bool {
        !self.update(|old| (old & DONE == 0).then_some(old | JOINER)).is_done()
    }

    /// Takes that promise back, unless the thread is done and the signal on its way.
    pub fn remove_joiner(&self) -> bool {
        !self.update(|old| (old & DONE == 0).then_some(old & !JOINER)).is_done()
    }

    /// Says that the thread has left a result that needs dropping. If it is detached, it must drop it itself.
    #[inline]
    pub fn publish(&self, panicked: bool) -> Snapshot {
        self.update(|old| Some(old | RESULT | if panicked { PANICKED } else { 0 }))
    }

    /// Says that nobody wants the result. If there is one, the caller must drop it.
    #[inline]
    pub fn detach(&self) -> Snapshot {
        Snapshot(self.0.fetch_add(DETACHED, Ordering::AcqRel))
    }

    /// Marks the thread as done, and gives up its own reference. A joiner keeps the block alive until it is signalled.
    #[inline(always)]
    pub fn finish(&self, cause: Option<StopCause>) -> Snapshot {
        let bits = DONE | cause.map_or(0, |cause| cause as u64) << CAUSE_SHIFT;
        Snapshot(self.0.fetch_sub(REFERENCE - bits, Ordering::AcqRel))
    }

    #[inline]
    pub fn add_reference(&self) {
        self.0.fetch_add(REFERENCE, Ordering::Relaxed);
    }

    /// Gives up a reference, and says whether it was the last.
    #[inline(always)]
    pub fn drop_reference(&self) -> bool {
        self.get().references() == 1 || Snapshot(self.0.fetch_sub(REFERENCE, Ordering::AcqRel)).references() == 1
    }
}
