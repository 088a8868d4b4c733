//! Blocks too big for a slab and too small to round up to pages, from first-fit heaps.
//!
//! First fit is linear in the number of holes, so each arena is small, and only one is ever searched: an arena that
//! fails a request is set aside until a quarter of it is free. An empty arena's frames go back.

use core::alloc::Layout;
use core::cell::RefCell;
use core::ptr::NonNull;

use linked_list_allocator::Heap;

use super::class::GRAIN;
use super::frames::{self, Priority};
use super::ring::{Links, Member, Ring};
use crate::arch::{KernelStack, PAGE, SpinLock};

/// The largest block.
pub const MAX_SIZE: usize = 16 << 10;
const ARENA_PAGES: usize = 32;

/// The start of a run of frames. [`OPEN`]'s lock guards it. Each block follows a pointer to its arena.
struct Arena {
    links: Links<Arena>,
    heap: RefCell<Heap>,
    pages: usize,
}

impl Member for Arena {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

static OPEN: SpinLock<Ring<Arena>> = SpinLock::new(Ring::new());

fn with_pointer(size: usize) -> Layout {
    Layout::from_size_align(size.next_multiple_of(GRAIN) + GRAIN, GRAIN).expect("blocks are small")
}

/// Makes an arena: a usual one, or if RAM is too cut up for that, one that just holds `block`.
fn new_arena(stack: &KernelStack, block: Layout, priority: Priority) -> Option<NonNull<Arena>> {
    let header = size_of::<Arena>().next_multiple_of(GRAIN);
    [ARENA_PAGES, (header + block.size()).div_ceil(PAGE)].into_iter().find_map(|pages| {
        let arena = NonNull::new(frames::allocate_run(stack, pages, 1, priority)? as *mut Arena)?;
        // SAFETY: the run is ours.
        unsafe {
            let heap = Heap::new(arena.as_ptr().byte_add(header).cast(), pages * PAGE - header);
            arena.write(Arena { links: Links::new(), heap: RefCell::new(heap), pages });
        }
        Some(arena)
    })
}

/// # Safety
/// The arena is alive and in no ring, and the caller holds [`OPEN`]'s lock.
unsafe fn free_if_empty(stack: &KernelStack, arena: NonNull<Arena>) {
    // SAFETY: by the contract; with no blocks, nothing else points at it.
    unsafe {
        if arena.as_ref().heap.borrow().used() == 0 {
            frames::free_run(stack, arena.addr().get(), arena.as_ref().pages);
        }
    }
}

/// Takes a block that is aligned to [`GRAIN`].
pub fn allocate(stack: &KernelStack, size: usize, priority: Priority) -> Option<NonNull<u8>> {
    let (mut open, layout) = (OPEN.lock(), with_pointer(size));
    loop {
        // SAFETY: an arena lives until `free` finds it empty and unlinks it. The block has room for the pointer.
        unsafe {
            let Some(arena) = open.first() else {
                open.push_back(new_arena(stack, layout, priority)?);
                continue;
            };
            if let Ok(block) = arena.as_ref().heap.borrow_mut().allocate_first_fit(layout) {
                block.cast().write(arena);
                return Some(block.add(GRAIN));
            }
            open.remove(arena);
            free_if_empty(stack, arena);
        }
    }
}

/// Gives a block back.
///
/// # Safety
/// It came from [`allocate`] with this size, and is no longer used.
pub unsafe fn free(stack: &KernelStack, block: NonNull<u8>, size: usize) {
    let mut open = OPEN.lock();
    // SAFETY: by the contract, the arena's pointer precedes the block, and the arena is alive.
    unsafe {
        let arena = block.sub(GRAIN).cast::<NonNull<Arena>>().read();
        let Arena { links, heap, .. } = arena.as_ref();
        heap.borrow_mut().deallocate(block.sub(GRAIN), with_pointer(size));
        let (used, free) = (heap.borrow().used(), heap.borrow().free());
        if !links.is_linked() && free >= used / 3 {
            open.push_back(arena);
        }
        // The last open arena stays, so that one block that comes and goes does not take a run each time.
        if used == 0 && open.iter().nth(1).is_some() {
            open.remove(arena);
            free_if_empty(stack, arena);
        }
    }
}
