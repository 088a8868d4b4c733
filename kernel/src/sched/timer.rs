//! Time-outs: each carrier's wheel, and the alarm that drives it.

use core::mem::offset_of;
use core::sync::atomic::Ordering::Relaxed;

use super::block::Block;
use super::carrier::Carrier;
use super::state::Signal;
use super::wheel::Wheel;
use crate::arch::clock::NEVER;
use crate::arch::{self, Initial, PerCore, SpinLock};

/// A tick is 2^14 ns, about 16 µs.
const TICK_SHIFT: u32 = 14;
/// The timers that one checkpoint fires, which bounds its length.
const BURST: usize = 1024;

impl Initial for SpinLock<Wheel> {
    const INITIAL: Self = SpinLock::new(Wheel::new());
}

/// Locked, because a thread cancels its timer from wherever it wakes.
static WHEELS: PerCore<SpinLock<Wheel>> = PerCore::new();

/// Has `thread` woken at `deadline` or soon after.
///
/// # Safety
/// It is the current thread, and calls [`cancel`] before it leaves its section or sets another.
#[inline(never)]
pub unsafe fn set(carrier: Carrier, thread: &Block, deadline: u64) {
    let tick = deadline.div_ceil(1 << TICK_SHIFT);
    thread.timer_core.store(arch::core_id() as u8, Relaxed);
    // SAFETY: by the contract.
    unsafe { WHEELS.get(carrier.section).lock().add((&thread.timer).into(), tick) };
    carrier.wake_by(tick.saturating_mul(1 << TICK_SHIFT));
}

/// Undoes [`set`], whether or not the timer has fired.
#[inline(never)]
pub fn cancel(thread: &Block) {
    // SAFETY: that is the wheel that `set` used.
    unsafe { WHEELS.of(thread.timer_core.load(Relaxed).into()).lock().cancel(&thread.timer) }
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
