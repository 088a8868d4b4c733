//! Kernel code that runs on a virtual thread, outside a kernel section, and must not be cut short.

use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;

use super::block::Block;
use super::{StopCause, stop_current};
use crate::arch::backtrace::Frame;

/// A block's `panics` counts panics below this bit, and privileges from it on. Both open the same reserves.
const PRIVILEGE: u8 = 1 << 4;

/// While it lasts, the thread has the stack that unwinding would have, past its limit, and the heap's reserve.
///
/// So neither a deep caller nor a full heap ends the thread while it holds a lock of the kernel's. The code that runs
/// under it must take a bounded amount of memory, and turn new work away while [`heap::is_short`].
///
/// [`heap::is_short`]: crate::memory::heap::is_short
pub struct Privilege(PhantomData<*const ()>);

impl Privilege {
    /// Stops a thread that is past its limit already, on pages that an earlier privilege left it.
    #[inline]
    pub fn take() -> Self {
        if Block::current().stack().is_some_and(|stack| stack.top() - Frame::here().sp > stack.limit()) {
            stop_current(StopCause::Overflow);
        }
        change(|count| count + PRIVILEGE);
        Self(PhantomData)
    }
}

impl Drop for Privilege {
    #[inline]
    fn drop(&mut self) {
        change(|count| count - PRIVILEGE);
    }
}

#[inline]
fn change(to: impl FnOnce(u8) -> u8) {
    let thread = Block::current();
    let before = thread.panics.load(Relaxed);
    let after = to(before);
    thread.panics.store(after, Relaxed);
    if (before > 0) != (after > 0) {
        thread.stack().expect("it is running").allow_for_panic(after > 0);
    }
}

/// Whether the current thread holds a [`Privilege`], or is unwinding.
#[inline]
pub fn is_privileged() -> bool {
    Block::mounted().is_some_and(|thread| thread.panics.load(Relaxed) > 0)
}

/// How many panics the current thread is in the middle of.
#[inline]
pub fn panic_count() -> u8 {
    Block::mounted().map_or(0, |thread| thread.panics.load(Relaxed) % PRIVILEGE)
}

/// Notes that a panic of the current thread has begun, or has been caught.
pub fn count_panic(by: i8) {
    change(|count| count - count % PRIVILEGE + (count % PRIVILEGE).saturating_add_signed(by).min(PRIVILEGE - 1));
}
