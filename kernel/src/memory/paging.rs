//! The one set of page tables, which every core changes without a lock.
//!
//! Entries are made already accessed and dirty, so the CPU never writes them. Kernel mappings are for ever. Stack pages
//! come and go, and neighbouring slots share a last-level table; the directory entry above it counts its pages in bits
//! that the CPU ignores, and whoever takes the count to zero unhooks the table in the same step.

use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use x86_64::structures::paging::PageTableFlags as Flags;

use super::frames::{self, Priority};
use crate::arch::{self, DIRECT_MAP, KernelStack, PAGE};

/// The size of a page that a directory entry maps by itself.
pub const LARGE_PAGE: usize = 2 << 20;

/// Readable, and kept in the TLB across flushes.
pub const READ_ONLY: Flags = CODE.union(Flags::NO_EXECUTE);
pub const CODE: Flags = Flags::PRESENT.union(Flags::ACCESSED).union(Flags::GLOBAL);
pub const DATA: Flags = READ_ONLY.union(Flags::WRITABLE).union(Flags::DIRTY);
/// Strongly uncacheable, with the default page attribute table.
pub const DEVICE: Flags = DATA.union(Flags::NO_CACHE).union(Flags::WRITE_THROUGH);
const STACK: Flags = DATA.difference(Flags::GLOBAL);
const TABLE: Flags = Flags::PRESENT.union(Flags::WRITABLE).union(Flags::ACCESSED);

const ADDRESS: u64 = 0x000f_ffff_ffff_f000;
/// One page in a directory entry's count: bits 52 to 62 are ignored (SDM table 4-19).
const COUNT: u64 = 1 << 52;

/// The address bits that index each level, from the root down.
const LEVELS: [u32; 4] = [39, 30, 21, 12];
const DIRECTORY: usize = 2;
const LEAF: usize = 3;

static ROOT: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub(super) fn frame_of(entry: u64) -> usize {
    DIRECT_MAP + (entry & ADDRESS) as usize
}

#[inline(always)]
fn entry_for(frame: usize, flags: Flags) -> u64 {
    (frame - DIRECT_MAP) as u64 | flags.bits()
}

#[inline(always)]
fn index(table: usize, address: usize, level: usize) -> &'static AtomicU64 {
    // SAFETY: callers pass a live table. Upper ones are never freed, and a last-level one not while it counts a page.
    unsafe { &*(table as *const AtomicU64).add((address >> LEVELS[level]) % (PAGE / size_of::<u64>())) }
}

/// The entry for `address` at `level`. `missing` may hook a table into an empty entry on the way.
#[inline(always)]
fn walk(
    address: usize,
    level: usize,
    mut missing: impl FnMut(&AtomicU64) -> Option<u64>,
) -> Option<&'static AtomicU64> {
    let mut entry = index(ROOT.load(Ordering::Relaxed), address, 0);
    for below in 1..=level {
        let value = match entry.load(Ordering::Acquire) {
            0 => missing(entry)?,
            value => value,
        };
        entry = index(frame_of(value), address, below);
    }
    Some(entry)
}

#[cold]
fn add_table(stack: &KernelStack, entry: &AtomicU64, priority: Priority) -> Option<u64> {
    let table = frames::allocate_zeroed(stack, priority)?;
    let new = entry_for(table, TABLE);
    let raced = entry.compare_exchange(0, new, Ordering::AcqRel, Ordering::Acquire).err();
    // SAFETY: the table was never hooked in.
    Some(raced.inspect(|_| unsafe { frames::free(stack, table) }).unwrap_or(new))
}

/// Makes an empty root table and returns its physical address.
pub fn new_root(stack: &KernelStack) -> Option<u64> {
    let root = frames::allocate_zeroed(stack, Priority::Kernel)?;
    ROOT.store(root, Ordering::Relaxed);
    Some(entry_for(root, Flags::empty()))
}

/// Maps a page, or with `HUGE_PAGE` a large one. Empty flags unmap it.
///
/// # Safety
/// The address is not a stack slot's, and the change breaks nothing that is in use.
pub unsafe fn map(stack: &KernelStack, address: usize, physical: u64, flags: Flags) -> Option<()> {
    let level = if flags.contains(Flags::HUGE_PAGE) { DIRECTORY } else { LEAF };
    let entry = walk(address, level, |entry| add_table(stack, entry, Priority::Kernel))?;
    entry.store(physical | flags.bits(), Ordering::Release);
    Some(())
}

/// The entry that maps `address`, and the offset in its page. A hidden page has one too.
fn translate(address: usize) -> Option<(u64, usize)> {
    let mut entry = entry_for(ROOT.load(Ordering::Relaxed), TABLE);
    for (level, shift) in LEVELS.into_iter().enumerate() {
        entry = Some(index(frame_of(entry), address, level).load(Ordering::Acquire)).filter(|&entry| entry != 0)?;
        if level == LEAF || entry & Flags::HUGE_PAGE.bits() != 0 {
            return Some((entry, address % (1 << shift)));
        }
    }
    None
}

/// Reads the word at any address, if memory is there. It takes no lock, cannot fault, and touches no device.
///
/// A stack page or its table may be freed meanwhile. Both stay in the direct map, so that costs only a wrong answer.
pub fn peek(mut address: usize) -> Option<usize> {
    x86_64::VirtAddr::try_new(address as u64).ok().filter(|_| address.is_multiple_of(size_of::<usize>()))?;
    if address < DIRECT_MAP || super::scatter::holds(address) {
        // A table that was freed may hold anything.
        let is_ram = |&(entry, _): &(u64, usize)| entry & ADDRESS < (super::RECORDS - DIRECT_MAP) as u64;
        address = translate(address).filter(is_ram).map(|(entry, offset)| frame_of(entry) + offset)?;
    }
    let flags = Flags::from_bits_retain(translate(address)?.0);
    // SAFETY: the other mappings in the upper half are for ever.
    (flags.contains(Flags::PRESENT) && !flags.contains(Flags::NO_CACHE)).then(|| unsafe { arch::read_racily(address) })
}

/// The entry of a page that [`map`] has mapped, or of its neighbour in the same table.
pub(super) fn entry(address: usize) -> &'static AtomicU64 {
    walk(address, LEAF, |_| None).expect("kernel tables are for ever")
}

/// Empty last-level tables, linked through their first entries, which the CPU sees as not present.
pub struct Tables {
    first: usize,
    last: usize,
    count: usize,
}

impl Tables {
    pub const EMPTY: Self = Self { first: 0, last: 0, count: 0 };

    pub fn len(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn push(&mut self, table: usize) {
        self.take_all(&mut Self { first: table, last: table, count: 1 });
    }

    /// Moves all of `other` to the front.
    #[inline(always)]
    pub fn take_all(&mut self, other: &mut Self) {
        let other = core::mem::replace(other, Self::EMPTY);
        if other.count > 0 {
            index(other.last, 0, LEAF).store(self.first as u64, Ordering::Relaxed);
            let last = if self.count == 0 { other.last } else { self.last };
            *self = Self { first: other.first, last, count: self.count + other.count };
        }
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<usize> {
        let (table, count) = (self.first, self.count.checked_sub(1)?);
        let link = index(table, 0, LEAF);
        (self.first, self.count) = (link.load(Ordering::Relaxed) as usize, count);
        link.store(0, Ordering::Relaxed);
        Some(table)
    }
}

/// Maps a page of a stack slot. A new table comes from `spare` if it can.
///
/// # Safety
/// The caller has the slot locked and owns the frame, and the page has none.
#[inline(always)]
pub unsafe fn map_stack(
    stack: &KernelStack,
    address: usize,
    frame: usize,
    spare: &mut Tables,
    priority: Priority,
) -> Option<()> {
    let directory = walk(address, DIRECTORY, |entry| add_table(stack, entry, priority))?;
    let mut old = directory.load(Ordering::Acquire);
    let table = loop {
        let fresh = match old {
            0 => Some(spare.pop().or_else(|| frames::allocate_zeroed(stack, priority))?),
            _ => None,
        };
        let new = fresh.map_or(old, |table| entry_for(table, TABLE)) + COUNT;
        match directory.compare_exchange(old, new, Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => break frame_of(new),
            Err(current) => old = current,
        }
        fresh.into_iter().for_each(|table| spare.push(table));
    };
    index(table, address, LEAF).store(entry_for(frame, STACK), Ordering::Release);
    Some(())
}

/// A page of a stack slot that has a frame.
pub struct StackPage {
    directory: &'static AtomicU64,
    entry: &'static AtomicU64,
}

impl StackPage {
    /// # Safety
    /// The caller has the slot locked, and [`map_stack`] gave the page a frame.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Self {
        let directory = walk(address, DIRECTORY, |_| None).expect("the page was mapped");
        Self { directory, entry: index(frame_of(directory.load(Ordering::Acquire)), address, LEAF) }
    }

    /// The page's frame.
    #[inline(always)]
    pub fn frame(&self) -> usize {
        frame_of(self.entry.load(Ordering::Relaxed))
    }

    /// Hides the page from the CPU, or shows it again. It keeps its frame.
    #[inline(always)]
    pub fn set_present(&self, present: bool) {
        let flags = if present { STACK } else { STACK.difference(Flags::PRESENT) };
        self.entry.store(entry_for(self.frame(), flags), Ordering::Release);
    }

    /// Takes the frame of a hidden page. If that empties its table, the table goes to `retired`: cores may have cached
    /// the way to it, so it cannot be used again until they have flushed.
    #[inline(always)]
    pub fn remove(self, retired: &mut Tables) -> usize {
        let frame = self.frame();
        self.entry.store(0, Ordering::Relaxed);
        let is_last = |entry: u64| entry < 2 * COUNT;
        let count_down = |entry| if is_last(entry) { 0 } else { entry - COUNT };
        let old = self.directory.update(Ordering::AcqRel, Ordering::Acquire, count_down);
        if is_last(old) {
            retired.push(frame_of(old));
        }
        frame
    }
}
