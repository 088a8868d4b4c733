//! Whether a stack has its pages, and whether they may be taken.
//!
//! ```text
//!             the keeper hides its pages            an epoch passes, and nobody is on it
//!  Resident  ───────────────────────────▶  Hidden  ─────────────────────────────────────▶  Frozen
//!      ▲  ◀───────────────────────────────────┘                                              │
//!      │     a mount or a fault shows them again                                             │
//!      └─────────────────────────────────────────────────────────────────────────────────────┘
//!            a mount or a fault thaws it
//! ```
//!
//! The phase changes under a one-bit lock, whose holder cannot fault or be preempted.
//!
//! A mount takes no lock and no fence: it stores its tenancy, then loads the phase. The keeper does the same the other
//! way round, with an epoch in between, and the epoch stands in for both fences. A mount before that core's flush is
//! seen by the keeper; a mount after it sees `Hidden`. A thread may so find itself running on hidden pages, which
//! costs it one fault.

use core::sync::atomic::compiler_fence;

use crate::atomic::{AtomicU8, Ordering, relax};

/// What has become of a stack's pages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Frozen,
    Hidden,
    Resident,
}

/// Who is using a stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tenancy {
    /// Nobody; it is on a free list.
    Free,
    /// Nobody; it goes on a free list once frozen.
    Retired,
    /// An unmounted thread.
    Suspended,
    /// An unmounted thread whose stack is never frozen.
    Wired,
    /// A mounted thread.
    Mounted,
}

/// Facts that are kept beside the phase.
#[derive(Clone, Copy)]
pub enum Flag {
    /// A kernel section took it past its limit.
    Overflowed = 1 << 3,
    /// A kernel section grew it from the last reserve.
    Starved = 1 << 4,
    /// It was last thawed soon after it froze.
    Regretted = 1 << 5,
}

const PHASE: u8 = 0b11;
const LOCKED: u8 = 1 << 2;

/// The two bytes that the protocol is about.
#[derive(Default)]
pub struct Residency {
    state: AtomicU8,
    tenancy: AtomicU8,
}

/// Proof that a stack is locked. Changes are published when it drops.
pub struct Locked<'a> {
    residency: &'a Residency,
    state: u8,
}

impl Residency {
    /// Marks the stack as mounted, and says whether it can be run on without more ado.
    #[inline(always)]
    pub fn try_mount(&self) -> bool {
        self.tenancy.store(Tenancy::Mounted as u8, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
        self.state.load(Ordering::Acquire) & !(Flag::Regretted as u8) == Phase::Resident as u8
    }

    /// Ends a mount.
    #[inline(always)]
    pub fn leave(&self, tenancy: Tenancy) {
        self.tenancy.store(tenancy as u8, Ordering::Release);
    }

    /// Who is using it. This is sure only for a stack that is still hidden after its epoch has passed.
    #[inline]
    pub fn tenancy(&self) -> Tenancy {
        use Tenancy::*;
        [Free, Retired, Suspended, Wired, Mounted][usize::from(self.tenancy.load(Ordering::Acquire))]
    }

    #[inline(always)]
    pub fn has(&self, flag: Flag) -> bool {
        self.state.load(Ordering::Relaxed) & flag as u8 != 0
    }

    pub fn is_frozen(&self) -> bool {
        self.state.load(Ordering::Relaxed) & PHASE == Phase::Frozen as u8
    }

    #[inline]
    pub fn lock(&self) -> Locked<'_> {
        loop {
            let state = self.state.load(Ordering::Relaxed) & !LOCKED;
            if self.state.compare_exchange(state, state | LOCKED, Ordering::Acquire, Ordering::Relaxed).is_ok() {
                return Locked { residency: self, state };
            }
            relax();
        }
    }
}

impl Locked<'_> {
    #[inline]
    pub fn phase(&self) -> Phase {
        [Phase::Frozen, Phase::Hidden, Phase::Resident][usize::from(self.state & PHASE)]
    }

    #[inline]
    pub fn set_phase(&mut self, phase: Phase) {
        self.state = self.state & !PHASE | phase as u8;
    }

    #[inline]
    pub fn set(&mut self, flag: Flag, is_set: bool) {
        self.state = if is_set { self.state | flag as u8 } else { self.state & !(flag as u8) };
    }

    #[inline]
    pub fn clear_flags(&mut self) {
        self.state &= PHASE;
    }

    /// The tenancy of a stack whose epoch has passed, if its pages may now be taken.
    #[inline]
    pub fn may_freeze(&self) -> Option<Tenancy> {
        let tenancy = self.residency.tenancy();
        (self.phase() == Phase::Hidden && !tenancy.needs_pages()).then_some(tenancy)
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        self.residency.state.store(self.state, Ordering::Release);
    }
}

impl Tenancy {
    /// Whether the stack must stay resident.
    #[inline]
    pub fn needs_pages(self) -> bool {
        matches!(self, Self::Wired | Self::Mounted)
    }
}
