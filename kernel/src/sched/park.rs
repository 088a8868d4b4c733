//! Park, the one blocking primitive, and the ways in which a thread uses it by itself.

use core::sync::atomic::Ordering::Relaxed;

use super::block::{Block, Runnable};
use super::carrier::Carrier;
use super::pin::assert_may_block;
use super::switch::{self, Leave};
use super::timer;
use super::wait::{Wait, WaitError};
use crate::arch::clock::NEVER;
use crate::arch::{Section, cpu};

/// Unmounts the current thread in favour of `next`, or if there is none, of the carrier's pick. One copy serves every
/// caller, so that most switches land where they left.
#[inline(never)]
fn leave(section: &mut Section, how: Leave, next: Option<Runnable>) {
    let (thread, carrier) = (Block::current(), Carrier::get(section));
    thread.hog.store(false, Relaxed);
    let next = next.or_else(|| carrier.pick());
    if next.is_some() || matches!(how, Leave::Park) || carrier.needs_attention() {
        switch::suspend(section, thread, how, next);
    }
}

/// Parks the current thread until it is woken or the deadline comes. It may return for no reason.
///
/// The caller has passed [`assert_may_block`]. If it names a `next`, that thread gets the carrier.
#[inline(always)]
pub fn park_in(section: &mut Section, wait: Wait, next: Option<Runnable>) {
    Block::current().reason.store(wait.reason_byte(), Relaxed);
    if wait.deadline != NEVER {
        // SAFETY: it is cancelled below.
        unsafe { timer::set(Carrier::get(section), Block::current(), wait.deadline) };
    }
    leave(section, Leave::Park, next);
    if wait.deadline != NEVER {
        timer::cancel(Block::current());
    }
}

/// Parks once, unless a wake-up has come since the last time. It may return for no reason.
#[inline]
#[track_caller]
pub fn park(wait: Wait) {
    let mut section = Section::enter();
    assert_may_block(&section);
    park_in(&mut section, wait, None);
}

/// Parks until the wait is over, and says why.
#[inline]
#[track_caller]
pub fn sleep(wait: Wait) -> WaitError {
    loop {
        match wait.check() {
            Ok(()) => park(wait),
            Err(error) => return error,
        }
    }
}

/// Parks until the thread can use up a permit, or the wait is over. An interrupt stays set.
#[inline]
#[track_caller]
pub fn park_for_permit(wait: Wait) {
    while !Block::current().state.take_permit() && !wait.is_over() {
        park(wait);
    }
}

/// Says whether the current thread is interrupted, and clears that unless it is cancelled.
#[inline(never)]
pub fn take_interrupt() -> bool {
    Block::current().state.take_interrupt()
}

/// Lets the other runnable threads go first. A pinned thread keeps its turn.
#[inline]
pub fn yield_now() {
    let mut section = Section::enter();
    if cpu::may_switch() {
        leave(&mut section, Leave::Yield, None);
    }
}

/// Parks for good, even if the thread is pinned.
pub fn retire() -> ! {
    super::pin::forget_all(&Section::enter());
    loop {
        park(Wait::new(super::ParkReason::Park));
    }
}
