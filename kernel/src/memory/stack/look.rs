//! Reading the calls of an unmounted stack, without thawing it.

use core::mem::offset_of;
use core::sync::atomic::Ordering::Relaxed;

use super::pages::Pages;
use super::{Stack, Tenancy};
use crate::arch::backtrace::Backtrace;
use crate::arch::{KernelStack, context};
use crate::memory::class;

impl Stack {
    /// For a debugger: where a record has its saved stack pointer and its chunk, and the most bytes that a chunk holds
    /// unless it is a whole frame.
    pub const LAYOUT: [usize; 3] = [offset_of!(Self, sp), offset_of!(Self, chunk), class::MAX_SIZE];

    /// The calls that are suspended on it, unless it is mounted or free.
    ///
    /// The lock keeps a freeze or thaw away, but a mount takes none. So this looks again afterwards, and the caller must
    /// check that the stack is still its thread's.
    pub fn calls(&'static self, kernel: &KernelStack) -> Option<Backtrace> {
        let mut pages = Pages::lock(kernel, self);
        let is_suspended = || matches!(self.residency.tenancy(), Tenancy::Suspended | Tenancy::Wired);
        let saved_sp = || is_suspended().then(|| self.sp.load(Relaxed));
        let sp = saved_sp()?;
        let frame = context::suspended_frame(sp, |address| pages.word(address))?;
        let calls = Backtrace::follow(frame, |address| pages.word(address));
        (saved_sp() == Some(sp)).then_some(calls)
    }
}
