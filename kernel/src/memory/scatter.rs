//! Large blocks for which no run of frames is long enough: single frames, mapped side by side.
//!
//! Each power of two has slots of address space. A block's frames go back at once when it is freed, since nothing
//! touches it again. Its addresses wait for a flush, or a core would see the old frames under the next block.

use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, Release};

use x86_64::structures::paging::PageTableFlags as Flags;

use super::frames::{self, Priority};
use super::{SCATTERED, paging, tlb};
use crate::arch::{DIRECT_MAP, KernelStack, PAGE, SpinLock};

/// Each size has this much address space, as a power of two.
const CLASS_BITS: u32 = 40;
/// A free slot needs two entries for its [`note`]s.
const MIN_BYTES: usize = 2 * PAGE;
const ENTRIES_PER_TABLE: usize = PAGE / size_of::<u64>();
const LEVELS_BELOW_ROOT: usize = 3;

/// What the first two entries of a free slot hold, in a form that the CPU sees as not present.
#[derive(Clone, Copy)]
enum Note {
    Next,
    Epoch,
}

/// The slots of one size.
struct Slots {
    made: usize,
    /// The ends of the list of free ones, oldest first.
    free: Option<(usize, usize)>,
}

static SLOTS: SpinLock<[Slots; CLASS_BITS as usize]> = SpinLock::new([const { Slots { made: 0, free: None } }; _]);

fn note(slot: usize, which: Note) -> usize {
    (paging::entry(slot + which as usize * PAGE).load(Relaxed) >> 1) as usize
}

fn set_note(slot: usize, which: Note, value: usize) {
    paging::entry(slot + which as usize * PAGE).store((value as u64) << 1, Release);
}

fn take_slot(stack: &KernelStack, class: u32) -> Option<usize> {
    let mut slots = SLOTS.lock();
    tlb::catch_up(stack);
    let is_flushed = |slot| tlb::has_passed_elsewhere(stack, note(slot, Note::Epoch) as u64);
    let Slots { made, free } = slots.get_mut(class as usize)?;
    if let Some((first, last)) = free.filter(|&(first, _)| is_flushed(first)) {
        *free = (first != last).then(|| (SCATTERED + note(first, Note::Next), last));
        return Some(first);
    }
    let offset = Some(*made << class).filter(|offset| offset >> CLASS_BITS == 0)?;
    *made += 1;
    Some(SCATTERED + ((class as usize) << CLASS_BITS) + offset)
}

/// Takes a block, if there are enough frames.
#[cold]
pub fn allocate(stack: &KernelStack, layout: Layout, priority: Priority) -> Option<NonNull<u8>> {
    let pages = layout.size().div_ceil(PAGE);
    if layout.size() <= PAGE || priority.available() < pages + pages / ENTRIES_PER_TABLE + LEVELS_BELOW_ROOT {
        return None;
    }
    let slot = take_slot(stack, layout.size().max(layout.align()).max(MIN_BYTES).next_power_of_two().ilog2())?;
    let map = |page: &usize| {
        frames::allocate(stack, priority).is_some_and(|frame| {
            let physical = (frame - DIRECT_MAP) as u64;
            // SAFETY: the slot and the frame are ours, and no core has the slot's old frames cached.
            unsafe {
                let mapped = paging::map(stack, slot + page * PAGE, physical, paging::DATA - Flags::GLOBAL);
                mapped.ok_or_else(|| frames::free(stack, frame)).is_ok()
            }
        })
    };
    let mapped = (0..pages).take_while(map).count();
    if mapped == pages {
        return NonNull::new(slot as *mut u8);
    }
    // Another core took the frames meanwhile. A slot without a page table has no place for notes, and is given up.
    if mapped > 0 {
        // SAFETY: that many pages were mapped, and nobody has seen them.
        unsafe { free(stack, slot, mapped) };
    }
    None
}

/// Whether a block came from [`allocate`].
#[inline]
pub fn holds(address: usize) -> bool {
    (SCATTERED..SCATTERED + ((CLASS_BITS as usize) << CLASS_BITS)).contains(&address)
}

/// Gives a block back.
///
/// # Safety
/// It came from [`allocate`] with so many pages, and is no longer used.
#[cold]
pub unsafe fn free(stack: &KernelStack, slot: usize, pages: usize) {
    for page in 0..pages {
        // SAFETY: the frame is the block's, and nothing touches the block's addresses before a flush.
        unsafe { frames::free(stack, paging::frame_of(paging::entry(slot + page * PAGE).swap(0, Relaxed))) };
    }
    set_note(slot, Note::Epoch, tlb::flush_elsewhere(stack) as usize);
    tlb::catch_up(stack);
    let free = &mut SLOTS.lock()[(slot - SCATTERED) >> CLASS_BITS].free;
    free.inspect(|&(_, last)| set_note(last, Note::Next, slot - SCATTERED));
    *free = Some((free.map_or(slot, |(first, _)| first), slot));
}
