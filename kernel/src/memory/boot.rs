//! Taking memory over from the loader.

use core::ops::Range;
use core::ptr::NonNull;

use x86_64::registers::control::{Cr3, Cr3Flags, Cr4, Cr4Flags};
use x86_64::structures::paging::{OffsetPageTable, PageTable, PageTableFlags as Flags, PhysFrame, Translate};
use x86_64::{PhysAddr, VirtAddr};

use super::paging::{self, LARGE_PAGE};
use super::{frames, roster, tlb, window};
use crate::arch::{DIRECT_MAP, KernelStack, PAGE, fatal, symbols};

/// Firmware's data is scattered below this address. Only the other cores' trampoline goes there.
const LOW_MEMORY: usize = 1 << 20;
/// Free RAM below which the kernel does not start.
const MIN_RAM: usize = 12 << 20;

unsafe extern "C" {
    // From `hata.ld`.
    static __executable_start: u8;
    static __rodata_start: u8;
    static __data_start: u8;
}

fn enough<T>(made: Option<T>) -> T {
    made.unwrap_or_else(|| fatal(format_args!("too little RAM to start; give the machine more")))
}

/// The whole pages of a range of addresses.
fn whole_pages(range: &Range<u64>) -> Range<usize> {
    (range.start as usize).next_multiple_of(PAGE)..range.end as usize / PAGE * PAGE
}

/// Starts the frame allocator on `ram`, and moves to page tables in which code is not writable, data is not executable
/// and the lower half is empty.
///
/// # Safety
/// Runs once, on the loader's page tables, with nothing in `ram` still needed but the image.
pub unsafe fn init(stack: &KernelStack, ram: &[Range<u64>]) {
    let [text, rodata, data] =
        [&raw const __executable_start, &raw const __rodata_start, &raw const __data_start].map(|symbol| symbol.addr());
    let Range { start: names, end } = symbols::extent();
    let root = (DIRECT_MAP + Cr3::read().0.start_address().as_u64() as usize) as *mut PageTable;
    // SAFETY: both loaders map physical memory at the direct map.
    let loader = unsafe { OffsetPageTable::new(&mut *root, VirtAddr::new(DIRECT_MAP as u64)) };
    let physical =
        |address| loader.translate_addr(VirtAddr::new(address as u64)).expect("the image is mapped").as_u64();

    // PVH lists the image as RAM, and loads it in one piece. The other loader lists none of it.
    let image = physical(text) as usize..physical(text) as usize + (end - text);
    let free = || {
        let pieces = ram.iter().map(whole_pages).flat_map(|range| match range.contains(&image.start) {
            true => [range.start..image.start, image.end..range.end],
            false => [range, 0..0],
        });
        pieces.map(|range| range.start.max(LOW_MEMORY)..range.end).filter(|range| !range.is_empty())
    };
    enough((free().map(|range| range.len()).sum::<usize>() >= MIN_RAM).then_some(()));

    let words = enough(free().map(|range| range.end).max()).div_ceil(PAGE * u64::BITS as usize);
    let bytes = (2 * words * size_of::<u64>()).next_multiple_of(PAGE);
    let home = enough(free().filter(|range| range.len() >= bytes).map(|range| range.start).min());
    let rest = free().map(|range| (range.start + if range.start == home { bytes } else { 0 }) / PAGE..range.end / PAGE);
    // SAFETY: by the contract, these frames are free; the bitmap's own are left out. The new tables map the image, with
    // the boot stack, and all that was allocated, at the addresses that they have now.
    unsafe {
        let bitmap = (DIRECT_MAP + home) as *mut u64;
        bitmap.write_bytes(0, 2 * words);
        roster::init(core::slice::from_raw_parts(bitmap.add(words).cast(), words));
        frames::init(stack, core::slice::from_raw_parts_mut(bitmap, words), rest);

        let root = enough(paging::new_root(stack));
        free().for_each(|range| map_direct(stack, range));
        for (part, flags) in [
            (text..rodata, paging::CODE),
            (rodata..data, paging::READ_ONLY),
            (data..names, paging::DATA),
            (names..end, paging::READ_ONLY),
        ] {
            part.step_by(PAGE).for_each(|page| enough(paging::map(stack, page, physical(page), flags)));
        }
        // Global pages are off while CR3 changes, so that none of the loader's outlives it.
        Cr4::update(|flags| flags.remove(Cr4Flags::PAGE_GLOBAL));
        Cr3::write(PhysFrame::containing_address(PhysAddr::new(root)), Cr3Flags::empty());
        Cr4::update(|flags| flags.insert(Cr4Flags::PAGE_GLOBAL));
    }
}

fn map_direct(stack: &KernelStack, mut range: Range<usize>) {
    while !range.is_empty() {
        let large = range.start.is_multiple_of(LARGE_PAGE) && range.len() >= LARGE_PAGE;
        let (size, flags) = if large { (LARGE_PAGE, paging::DATA | Flags::HUGE_PAGE) } else { (PAGE, paging::DATA) };
        // SAFETY: this part of the direct map is new.
        enough(unsafe { paging::map(stack, DIRECT_MAP + range.start, range.start as u64, flags) });
        range.start += size;
    }
}

/// Maps a firmware table.
pub fn map_table(physical: u64, length: usize) -> NonNull<u8> {
    enough(window::map_table(physical, length))
}

/// Maps an interrupt controller's registers.
pub fn map_controller(physical: u64) -> NonNull<u8> {
    enough(window::map_device(physical, PAGE))
}

/// Makes a kernel stack and returns its top.
pub fn map_stack(stack: &KernelStack, bytes: usize) -> usize {
    enough(window::map_stack(stack, bytes))
}

/// Lends `start_cores` a page of low memory that is in the direct map, and executable at its own address.
pub fn with_trampoline(stack: &KernelStack, ram: &[Range<u64>], start_cores: impl FnOnce(usize)) {
    let mut low_pages = ram.iter().map(whole_pages).flat_map(|range| range.step_by(PAGE).take(2));
    let Some(page) = low_pages.find(|page| (PAGE..LOW_MEMORY).contains(page)) else {
        fatal(format_args!("the firmware left no RAM below 1 MiB, which the other cores need to start"))
    };
    let map = |flags: [Flags; 2]| {
        for (address, flags) in [page, DIRECT_MAP + page].into_iter().zip(flags) {
            // SAFETY: nothing else is mapped at either address, and the page is in use only during `start_cores`.
            enough(unsafe { paging::map(stack, address, page as u64, flags - Flags::GLOBAL) });
        }
    };
    map([paging::CODE, paging::DATA]);
    start_cores(page);
    map([Flags::empty(); 2]);
    tlb::flush_elsewhere(stack);
    tlb::catch_up(stack);
}
