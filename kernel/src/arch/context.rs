//! Switching from one stack to another.
//!
//! A suspended stack holds, from its saved pointer up: the address to resume at, `rbx` and `rbp`. The compiler saves
//! whichever other registers are live.

use core::arch::asm;

/// Where `rbp` is, from the saved pointer.
pub const SAVED_BP: usize = 2 * size_of::<usize>();

/// Gives a function, or a function type, the calling convention that saves no registers for its caller. It is for the
/// outermost frames of a stack, which every parked thread pays for. The first argument is in `r12`.
macro_rules! outermost {
    ($(#[$doc:meta])* $visibility:vis type $name:ident = unsafe fn $($rest:tt)*) => {
        #[cfg(guest)]
        $(#[$doc])* $visibility type $name = unsafe extern "rust-preserve-none" fn $($rest)*;
        #[cfg(not(guest))]
        $(#[$doc])* $visibility type $name = unsafe fn $($rest)*;
    };
    ($(#[$doc:meta])* $visibility:vis unsafe fn $($rest:tt)*) => {
        #[cfg(guest)]
        $(#[$doc])* $visibility unsafe extern "rust-preserve-none" fn $($rest)*
        #[cfg(not(guest))]
        $(#[$doc])* $visibility unsafe fn $($rest)*
    };
}
pub(crate) use outermost;

outermost! {
    /// Code that starts on an empty stack. It receives the message of the switch.
    pub type Entry = unsafe fn(usize) -> !
}

/// Where a switch goes.
#[derive(Clone, Copy)]
pub struct Target {
    sp: usize,
    ip: usize,
}

impl Target {
    /// Calls `entry` on the empty stack that ends at `top`.
    ///
    /// # Safety
    /// The stack is writable, unused, and `top` is a multiple of 16.
    #[inline(always)]
    pub unsafe fn start(top: usize, entry: Entry) -> Self {
        let sp = top - size_of::<usize>();
        // SAFETY: by the contract. A null return address ends a debugger's backtrace.
        unsafe { (sp as *mut usize).write(0) };
        Self { sp, ip: entry as usize }
    }

    /// Resumes a suspended stack.
    ///
    /// # Safety
    /// [`switch`] saved `sp`, and nothing has resumed it since.
    #[inline(always)]
    pub unsafe fn resume(sp: usize) -> Self {
        // SAFETY: by the contract.
        Self { sp, ip: unsafe { (sp as *const usize).read() } }
    }
}

/// Where a stack that was suspended at `sp` will go on. `read` gives its words.
pub fn suspended_frame(sp: usize, mut read: impl FnMut(usize) -> Option<usize>) -> Option<super::backtrace::Frame> {
    Some(super::backtrace::Frame { ip: read(sp)?.wrapping_sub(1), sp, bp: read(sp + SAVED_BP)? })
}

/// Suspends this stack into `save` and hands `message` to `target`. Returns the message of the switch that resumes it.
///
/// # Safety
/// The target is used once, and `save` is writable.
#[inline(always)]
pub unsafe fn switch(save: *mut usize, target: Target, mut message: usize) -> usize {
    // SAFETY: by the contract. Every register is either restored at the label or declared clobbered.
    unsafe {
        asm!(
            "lea rax, [rip + 2f]",
            "push rbp",
            "push rbx",
            "push rax",
            "mov [rsi], rsp",
            "mov rsp, rdx",
            // Most threads stop at this very place, which needs no indirect jump.
            "cmp rax, rcx",
            "je 2f",
            "xor ebp, ebp",
            "jmp rcx",
            "2:",
            "pop rax",
            "pop rbx",
            "pop rbp",
            inout("r12") message,
            in("rsi") save,
            in("rdx") target.sp,
            in("rcx") target.ip,
            out("rax") _, out("r13") _, out("r14") _, out("r15") _,
            clobber_abi("C"),
        );
    }
    message
}

/// Abandons this stack and hands `message` to `target`.
///
/// # Safety
/// The target is used once.
#[inline(always)]
pub unsafe fn jump(target: Target, message: usize) -> ! {
    // SAFETY: by the contract.
    unsafe {
        asm!(
            "mov rsp, rdx",
            "xor ebp, ebp",
            "jmp rcx",
            in("r12") message,
            in("rdx") target.sp,
            in("rcx") target.ip,
            options(noreturn),
        )
    }
}
