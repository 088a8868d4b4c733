//! Reading the calls of an unmounted stack, without thawing it.

use core::sync::atomic::Ordering::Relaxed;

use super::pages::Pages;
use super::{Stack, Tenancy};
use crate::arch::backtrace::Backtrace;
use crate::arch::{KernelStack, context};

impl Stack {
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
