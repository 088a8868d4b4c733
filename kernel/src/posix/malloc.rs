//! C's heap, for `std::alloc::System`. Rust's own allocations go straight to the kernel's, and need no header.

use core::alloc::Layout;
use core::ptr::NonNull;

use libc::{EINVAL, ENOMEM, c_int, size_t};

use super::c::Out;
use super::errno::{Errno, fail};
use crate::memory::heap;

/// What any C type needs, and the room for a block's layout.
const ALIGN: usize = 16;
const _: () = assert!(size_of::<Layout>() == ALIGN);

/// Takes a block, after a header as long as its alignment. The header ends in the layout of the whole.
#[inline]
fn allocate(size: usize, align: usize) -> Option<NonNull<u8>> {
    let layout = Layout::from_size_align(size.checked_add(align)?, align).ok()?;
    // SAFETY: the header is inside the allocation.
    unsafe {
        let block = heap::allocate(layout)?.add(align);
        block.cast::<Layout>().sub(1).write(layout);
        Some(block)
    }
}

/// # Safety
/// The block came from [`allocate`], and has not been freed.
#[inline]
unsafe fn layout_of(block: NonNull<u8>) -> Layout {
    // SAFETY: by the contract.
    unsafe { block.cast::<Layout>().sub(1).read() }
}

#[unsafe(no_mangle)]
pub extern "C" fn malloc(size: size_t) -> *mut u8 {
    allocate(size, ALIGN).map_or_else(|| fail(Errno(ENOMEM)), NonNull::as_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: size_t, size: size_t) -> *mut u8 {
    // Not through `malloc`, which the optimiser would join with the zeroing into a call of this function.
    let Some(block) = allocate(count.saturating_mul(size), ALIGN) else { return fail(Errno(ENOMEM)) };
    // SAFETY: it is that long.
    unsafe { block.write_bytes(0, count * size) };
    block.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn posix_memalign(block: Out<NonNull<u8>>, align: size_t, size: size_t) -> c_int {
    if !align.is_power_of_two() || align < size_of::<usize>() {
        return EINVAL;
    }
    allocate(size, align.max(ALIGN)).map(|new| block.write(new)).map_or(ENOMEM, |_| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old: Option<NonNull<u8>>, size: size_t) -> *mut u8 {
    let Some(new) = allocate(size, ALIGN) else { return fail(Errno(ENOMEM)) };
    if let Some(block) = old {
        // SAFETY: the caller gives up a block of its own.
        unsafe {
            let layout = layout_of(block);
            new.copy_from_nonoverlapping(block, size.min(layout.size() - layout.align()));
            free(old);
        }
    }
    new.as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: Option<NonNull<u8>>) {
    if let Some(block) = block {
        // SAFETY: the caller gives up a block of its own.
        unsafe { heap::free(block.sub(layout_of(block).align()), layout_of(block)) }
    }
}
