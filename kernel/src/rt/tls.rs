//! ELF thread-locals, which a `std` program has on every thread.
//!
//! They lie at the top of the thread's stack, so they cost no allocation and freeze with it. From the top down: a word
//! that points at itself, where FS points; the variables; the frames. That is variant II of the ELF TLS ABI.

use core::arch::asm;

use crate::arch::{PAGE, thread_pointer};
pub use crate::posix::{has_destructors, run_destructors as end};

/// The value of a symbol that `hata.ld` sets to a small number. Rust would take it for an address, and never zero.
macro_rules! linked {
    ($symbol:literal) => {{
        let value: usize;
        // SAFETY: only loads a constant.
        unsafe { asm!(concat!("mov {:e}, offset ", $symbol), out(reg) value, options(pure, nomem, nostack, preserves_flags)) };
        value
    }};
}

/// The linker script pads the variables to a multiple of this.
type Pair = u128;

unsafe extern "C" {
    /// The first values of the variables that do not start as zeros.
    static __tls_image: Pair;
}

/// How much of every stack they take: a multiple of 16.
#[inline(always)]
pub fn bytes() -> usize {
    linked!("__tls_reserved")
}

/// The part of that which is added to a stack's limit. The rest is too little to matter.
pub fn whole_pages() -> usize {
    bytes() / PAGE * PAGE
}

#[inline(always)]
fn pointer(top: usize) -> usize {
    top - linked!("__tls_header")
}

/// Has this core use the variables of the stack that ends at `top`.
///
/// # Safety
/// That stack's thread is the next to run here.
#[inline(always)]
pub unsafe fn mount(top: usize) {
    // SAFETY: by the contract.
    unsafe { thread_pointer::set(pointer(top)) }
}

/// Gives the variables their first values.
///
/// # Safety
/// The caller is a thread that has just started on the stack that ends at `top`.
#[inline(always)]
pub unsafe fn begin(top: usize) {
    let (pointer, size, copied) = (pointer(top), linked!("__tls_size"), linked!("__tls_image_size"));
    // SAFETY: the stack's frames start below these bytes. The empty assembly makes the writes count as writes to the
    // variables, which the optimiser would take for other memory.
    unsafe {
        (pointer as *mut usize).write(pointer);
        // Volatile, so that these few words do not become two calls.
        let (variables, image) = ((pointer - size) as *mut Pair, &raw const __tls_image);
        (0..copied / size_of::<Pair>()).for_each(|at| variables.add(at).write_volatile(*image.add(at)));
        (copied / size_of::<Pair>()..size / size_of::<Pair>()).for_each(|at| variables.add(at).write_volatile(0));
        asm!("", options(nostack, preserves_flags));
    }
}
