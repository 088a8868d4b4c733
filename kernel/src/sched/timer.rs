//! Time-outs: each carrier's wheel, and the alarm that drives it.

use core::mem::offset_of;
use core::sync::atomic::Ordering::Relaxed;

use super::block::Block;
use super::carrier::Carrier;
use super::state::Signal;
use super::wheel::Wheel;
use crate::arch::clock::{self, NEVER};
use crate::arch::{self, Section, SpinLock, per_core};

/// A tick is 2^14 ns, about 16 µs.
const TICK_SHIFT: u32 = 14;
/// A timer may be late by one part in 2^9 of its length, up to about a millisecond, so that many share an interrupt.
const SLACK_SHIFT: u32 = 9;
const MAX_SLACK_TICKS: u64 = 64;
/// The timers that one checkpoint fires, which bounds its length.
const BURST: usize = 1024;

per_core! {
    /// Locked, because a thread cancels its timer from wherever it wakes.
    static WHEELS: SpinLock<Wheel> = SpinLock::new(Wheel::new());
}

/// Has `thread` woken at `deadline` or soon after.
///
/// # Safety
/// It is the current thread, and calls [`cancel`] before it leaves its section or sets another.
#[inline(never)]
pub unsafe fn set(section: &Section, thread: &Block, deadline: u64) {
    let slack = (deadline.saturating_sub(clock::now()) >> SLACK_SHIFT >> TICK_SHIFT).clamp(1, MAX_SLACK_TICKS);
    let grain = (1 << slack.ilog2()) - 1;
    let tick = (deadline.div_ceil(1 << TICK_SHIFT) + grain) & !grain;
    thread.timer_core.store(arch::core_id() as u8, Relaxed);
    // SAFETY: by the contract.
    unsafe { WHEELS.get(section).lock().add((&thread.timer).into(), tick) };
    Carrier::get(section).wake_by(tick.saturating_mul(1 << TICK_SHIFT));
}

/// Undoes [`set`], whether or not the timer has fired.
#[inline(never)]
pub fn cancel(thread: &Block) {
    // SAFETY: that is the wheel that `set` used.
    unsafe { WHEELS.of(thread.timer_core.load(Relaxed).into()).lock().cancel(&thread.timer) }
}

/// Whether a parked thread has a timer that has yet to fire.
pub fn is_set(thread: &Block) -> bool {
    let _guards_its_timers = WHEELS.of(thread.timer_core.load(Relaxed).into()).lock();
    // SAFETY: the block is alive. If the thread is running after all, the word may be changing.
    unsafe { arch::read_racily(thread.timer.link_address()) != 0 }
}

/// Wakes the threads whose time has come. Says whether there were any, and when to call again.
pub fn fire(carrier: Carrier, now: u64) -> (bool, u64) {
    let (mut wheel, mut fired) = (WHEELS.get(carrier.section).lock(), false);
    for timer in (0..BURST).map_while(|_| wheel.pop_due(now >> TICK_SHIFT)) {
        // SAFETY: every timer is a block's, whose thread cannot get past `cancel` while the wheel is locked.
        let thread = unsafe { timer.byte_sub(offset_of!(Block, timer)).cast::<Block>().as_ref() };
        if let Ok(Some(runnable)) = thread.wake(Signal::Plain) {
            carrier.run_in_order(runnable);
            fired = true;
        }
    }
    (fired, wheel.next_tick().map_or(NEVER, |tick| tick.saturating_mul(1 << TICK_SHIFT)))
}
