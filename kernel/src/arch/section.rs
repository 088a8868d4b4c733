//! Guards that prove where the code runs.
//!
//! They count with `add` and `sub`, as the whole build does: `inc` and `dec` keep the carry flag, which an emulator must
//! first work out.

use core::arch::asm;
use core::marker::PhantomData;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ops::Deref;

use super::cpu::{DEPTH, STACK};

/// A kernel section. Holding one proves that the code stays on this core and that no checkpoint runs.
///
/// Sections are short and run no user code. A thread can be switched out only through `&mut` to its one open section,
/// so that nothing borrowed from the old core survives the switch.
pub struct Section(PhantomData<*const ()>);

impl Section {
    /// Opens a section.
    #[inline(always)]
    pub fn enter() -> Self {
        // SAFETY: GS points at this core's block.
        unsafe { asm!("add dword ptr gs:[{}], 1", const DEPTH, options(nostack)) };
        Self(PhantomData)
    }

    /// Takes over a section that other code opened.
    ///
    /// # Safety
    /// One must be open, and only one guard may end it.
    #[inline(always)]
    pub unsafe fn adopt() -> Self {
        Self(PhantomData)
    }

    /// Ends the section without a checkpoint, which an exception handler cannot run. The next section will.
    #[inline(always)]
    pub fn leave_quietly(self) {
        core::mem::forget(self);
        // SAFETY: GS points at this core's block, and the guard owned one count.
        unsafe { asm!("sub dword ptr gs:[{}], 1", const DEPTH, options(nostack)) };
    }

    /// Runs `work` on a stack that cannot fault: the carrier's, which is free whenever a thread is mounted.
    ///
    /// The closure moves there first, and must not reach a thread's stack through a pointer.
    #[inline]
    pub fn on_kernel_stack<R, F: FnOnce(&KernelStack) -> R + 'static>(&self, work: F) -> R {
        extern "C" fn call<R, F: FnOnce(&KernelStack) -> R>(work: *const F, result: *mut R) {
            // SAFETY: the caller gave up `work` and has room for the result. Volatile, so that the thread's stack is
            // touched only before and after the call.
            unsafe { result.write_volatile(work.read_volatile()(&KernelStack::assume())) }
        }
        let (work, mut result) = (ManuallyDrop::new(work), MaybeUninit::<R>::uninit());
        // SAFETY: kernel stacks are in the upper half, where the call stays put. Otherwise a thread is mounted, so
        // nothing lives on the carrier's stack. The call cannot unwind, and it writes the result.
        unsafe {
            asm!(
                "mov r12, rsp",
                "test rsp, rsp",
                "cmovns rsp, gs:[{stack}]",
                "call {call}",
                "mov rsp, r12",
                stack = const STACK,
                call = sym call::<R, F>,
                in("rdi") &raw const work,
                in("rsi") result.as_mut_ptr(),
                out("r12") _,
                clobber_abi("C"),
            );
            result.assume_init()
        }
    }
}

impl Drop for Section {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: GS points at this core's block, and this guard owns one count.
        unsafe {
            asm!("sub dword ptr gs:[{}], 1", "jz {}", const DEPTH, label { deferred_checkpoint() }, options(nostack));
        }
    }
}

/// Runs the checkpoints that a section held back.
#[cold]
#[inline(never)]
extern "C" fn deferred_checkpoint() {
    loop {
        let again: u8;
        // SAFETY: no section was open, so the checkpoint runs inside exactly one.
        unsafe {
            asm!("add dword ptr gs:[{}], 1", const DEPTH, options(nostack));
            super::hata_checkpoint();
            asm!("sub dword ptr gs:[{}], 1", "setz {}", const DEPTH, out(reg_byte) again, options(nostack));
        }
        if again == 0 {
            return;
        }
    }
}

/// Proves that the code runs inside a section, on a stack that cannot fault.
///
/// The page-fault handler takes the memory layer's locks. They are only ever taken with this proof, so a fault never
/// finds its own core holding one.
pub struct KernelStack(ManuallyDrop<Section>);

impl KernelStack {
    /// # Safety
    /// The caller runs on a boot, carrier or exception stack, and either inside a section or with interrupts off.
    #[inline(always)]
    pub unsafe fn assume() -> Self {
        Self(ManuallyDrop::new(Section(PhantomData)))
    }
}

impl Deref for KernelStack {
    type Target = Section;

    #[inline(always)]
    fn deref(&self) -> &Section {
        &self.0
    }
}

/// Whether the caller runs on a virtual thread's stack.
#[inline(always)]
pub fn on_thread_stack() -> bool {
    super::backtrace::Frame::here().sp < super::DIRECT_MAP
}
