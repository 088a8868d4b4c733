//! The global allocator.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{NonNull, null_mut};

use crate::memory::heap;

struct Heap;

// SAFETY: `heap` gives out blocks of the layout that is asked for, each to one caller at a time.
unsafe impl GlobalAlloc for Heap {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        heap::allocate(layout).map_or(null_mut(), NonNull::as_ptr)
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { heap::free(NonNull::new_unchecked(block), layout) }
    }
}

#[global_allocator]
static HEAP: Heap = Heap;
