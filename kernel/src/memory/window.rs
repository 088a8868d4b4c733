//! Lasting mappings of device registers, firmware tables and kernel stacks, each with an unmapped page below it.

use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use x86_64::structures::paging::PageTableFlags as Flags;

use super::frames::{self, Priority};
use super::{WINDOW, paging};
use crate::arch::{DIRECT_MAP, KernelStack, PAGE, Section};

/// The largest single mapping. Its page tables take 2 MiB.
const MAX_BYTES: usize = 1 << 30;

static NEXT: AtomicUsize = AtomicUsize::new(WINDOW);

fn map(stack: &KernelStack, physical: u64, length: usize, flags: Flags) -> Option<NonNull<u8>> {
    let offset = physical as usize % PAGE;
    let bytes = (length <= MAX_BYTES).then(|| (offset + length).next_multiple_of(PAGE))?;
    let start = NEXT.fetch_add(PAGE + bytes, Relaxed) + PAGE;
    for page in (0..bytes).step_by(PAGE) {
        // SAFETY: these addresses were never used.
        unsafe { paging::map(stack, start + page, physical - offset as u64 + page as u64, flags)? };
    }
    NonNull::new((start + offset) as *mut u8)
}

/// Maps a device's registers, uncached.
pub fn map_device(physical: u64, length: usize) -> Option<NonNull<u8>> {
    Section::enter().on_kernel_stack(move |stack| map(stack, physical, length, paging::DEVICE))
}

/// Maps RAM that a device has, cached.
pub fn map_shared(physical: u64, length: usize) -> Option<NonNull<u8>> {
    Section::enter().on_kernel_stack(move |stack| map(stack, physical, length, paging::DATA))
}

/// Maps a firmware table, to be read.
pub(super) fn map_table(physical: u64, length: usize) -> Option<NonNull<u8>> {
    Section::enter().on_kernel_stack(move |stack| map(stack, physical, length, paging::READ_ONLY))
}

/// Makes a kernel stack and returns its top.
pub(super) fn map_stack(stack: &KernelStack, bytes: usize) -> Option<usize> {
    let run = frames::allocate_run(stack, bytes / PAGE, 1, Priority::Heap)?;
    Some(map(stack, (run - DIRECT_MAP) as u64, bytes, paging::DATA)?.addr().get() + bytes)
}
