//! Address space for stacks.
//!
//! A slot holds, from the top down: its class's limit, room to unwind a panic, room for kernel sections, and a guard.
//! Slots are an odd number of pages apart, so that their top pages spread over the sets of the TLB.

use core::cell::Cell;
use core::sync::atomic::{AtomicU32, Ordering};

use super::{KEPT_PAGES, Stack};
use crate::arch::{DIRECT_MAP, KernelStack, PAGE, Section, SpinLock, per_core};
use crate::memory::frames::{self, Priority};
use crate::memory::{RECORDS, paging};

pub(super) const PANIC_PAGES: u32 = 16;
const SECTION_PAGES: u32 = 16;
const GUARD_PAGES: u32 = 3;

/// Each class allows four times as much as the one before: 64 KiB to 256 MiB.
const CLASSES: usize = 7;
/// Class `n` has the addresses from `(n + 1) << CLASS_ADDRESS_BITS` on.
const CLASS_ADDRESS_BITS: u32 = 44;
/// A slot's index is its class, then this many bits of its number in the class.
const NUMBER_BITS: u32 = 24;
/// The slots that move between a core and the shared list at once, and that one page of records describes.
const BATCH: usize = PAGE / size_of::<Stack>();

/// How deep a thread's stack may grow.
#[derive(Clone, Copy, PartialEq)]
pub struct Limit(u32);

impl Limit {
    /// The highest limit, in bytes.
    pub const MAX: usize = class_pages(CLASSES - 1) as usize * PAGE;

    /// At least `bytes`, unless that is over [`Self::MAX`].
    pub const fn new(bytes: usize) -> Option<Self> {
        let pages = bytes.div_ceil(PAGE) as u32;
        if bytes > Self::MAX { None } else { Some(Self(if pages < KEPT_PAGES { KEPT_PAGES } else { pages })) }
    }

    /// The limit in pages.
    #[inline(always)]
    pub const fn pages(self) -> u32 {
        self.0
    }

    /// The inverse of [`Self::pages`].
    #[inline(always)]
    pub const fn from_pages(pages: u32) -> Self {
        Self(pages)
    }

    #[inline(always)]
    fn class(self) -> usize {
        (u32::BITS - ((self.0 - 1) / KEPT_PAGES).leading_zeros()).div_ceil(2) as usize
    }
}

#[inline(always)]
const fn class_pages(class: usize) -> u32 {
    KEPT_PAGES << (2 * class)
}

#[inline(always)]
fn stride(class: usize) -> usize {
    (class_pages(class) + PANIC_PAGES + SECTION_PAGES + GUARD_PAGES) as usize * PAGE
}

/// How many slots of each class have records.
static MADE: [AtomicU32; CLASSES] = [const { AtomicU32::new(0) }; _];

impl Stack {
    #[inline(always)]
    pub(super) fn index(&self) -> u32 {
        (((self as *const Self).addr() - RECORDS) / size_of::<Self>()) as u32
    }

    /// # Safety
    /// The slot has a record.
    #[inline(always)]
    pub(super) unsafe fn at(index: u32) -> &'static Self {
        // SAFETY: records are never unmapped.
        unsafe { &*(RECORDS as *const Self).add(index as usize) }
    }

    #[inline(always)]
    fn class(&self) -> usize {
        (self.index() >> NUMBER_BITS) as usize
    }

    /// The address just above the stack.
    #[inline(always)]
    pub fn top(&self) -> usize {
        let number = self.index() as usize % (1 << NUMBER_BITS);
        ((self.class() + 1) << CLASS_ADDRESS_BITS) + (number + 1) * stride(self.class())
    }

    /// The most pages that it can have, in a kernel section.
    pub(super) fn capacity(&self) -> u32 {
        class_pages(self.class()) + PANIC_PAGES + SECTION_PAGES
    }

    /// The stack in whose slot `address` lies.
    pub fn containing(address: usize) -> Option<&'static Self> {
        let class = (address >> CLASS_ADDRESS_BITS).checked_sub(1)?;
        let made = MADE.get(class)?.load(Ordering::Acquire);
        let number = address % (1 << CLASS_ADDRESS_BITS) / stride(class);
        // SAFETY: it is among those made.
        (number < made as usize).then(|| unsafe { Self::at((class << NUMBER_BITS | number) as u32) })
    }
}

/// Free slots, linked through their saved stack pointers. The most recently freed, and so warmest, is first.
#[derive(Clone, Copy)]
struct FreeList {
    first: Option<&'static Stack>,
    count: usize,
}

impl FreeList {
    const EMPTY: Self = Self { first: None, count: 0 };

    #[inline(always)]
    fn push(&mut self, stack: &'static Stack) {
        stack.sp.store(self.first.map_or(0, |first| (first as *const Stack).addr()), Ordering::Relaxed);
        *self = Self { first: Some(stack), count: self.count + 1 };
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<&'static Stack> {
        let stack = self.first?;
        // SAFETY: `push` stored a record's address, or zero.
        let first = unsafe { (stack.sp.load(Ordering::Relaxed) as *const Stack).as_ref() };
        *self = Self { first, count: self.count - 1 };
        Some(stack)
    }

    fn move_batch_to(&mut self, other: &mut Self) {
        (0..BATCH).map_while(|_| self.pop()).for_each(|stack| other.push(stack));
    }
}

per_core! {
    /// Used by the scheduler alone, which a fault may interrupt. The freezer, which a fault may run, uses [`SHARED`].
    hot static LOCAL: [Cell<FreeList>; CLASSES] = [const { Cell::new(FreeList::EMPTY) }; _];
}
static SHARED: [SpinLock<FreeList>; CLASSES] = [const { SpinLock::new(FreeList::EMPTY) }; _];

#[inline(always)]
fn with_local<R>(section: &Section, class: usize, change: impl FnOnce(&mut FreeList) -> R) -> R {
    let cell = &LOCAL.get(section)[class];
    let mut list = cell.get();
    let result = change(&mut list);
    cell.set(list);
    result
}

/// Takes and mounts a free slot, if this core has one at hand that is resident.
#[inline(always)]
pub fn acquire_resident(section: &Section, limit: Limit) -> Option<&'static Stack> {
    let stack = try_acquire(section, limit)?;
    if stack.try_mount() {
        return Some(stack);
    }
    // Still marked as mounted, which does no harm: the carrier takes it next.
    with_local(section, limit.class(), |local| local.push(stack));
    None
}

#[inline(always)]
fn try_acquire(section: &Section, limit: Limit) -> Option<&'static Stack> {
    with_local(section, limit.class(), FreeList::pop).inspect(|stack| stack.limit.store(limit.0, Ordering::Relaxed))
}

/// Takes a free slot, unless address space or memory has run out.
pub fn acquire(kernel: &KernelStack, limit: Limit) -> Option<&'static Stack> {
    try_acquire(kernel, limit).or_else(|| {
        let class = limit.class();
        let mut shared = SHARED[class].lock();
        if shared.count == 0 {
            make_batch(kernel, class, &mut shared)?;
        }
        with_local(kernel, class, |local| shared.move_batch_to(local));
        try_acquire(kernel, limit)
    })
}

fn make_batch(kernel: &KernelStack, class: usize, shared: &mut FreeList) -> Option<()> {
    let made = MADE[class].load(Ordering::Relaxed) as usize;
    if made + BATCH > ((1 << CLASS_ADDRESS_BITS) / stride(class)).min(1 << NUMBER_BITS) {
        return None;
    }
    let (first, frame) = (class << NUMBER_BITS | made, frames::allocate_zeroed(kernel, Priority::Kernel)?);
    // SAFETY: the page of records is new, and zeros are valid records.
    unsafe {
        if paging::map(kernel, RECORDS + first * size_of::<Stack>(), (frame - DIRECT_MAP) as u64, paging::DATA)
            .is_none()
        {
            frames::free(kernel, frame);
            return None;
        }
        (first..first + BATCH).for_each(|index| shared.push(Stack::at(index as u32)));
    }
    MADE[class].store((made + BATCH) as u32, Ordering::Release);
    Some(())
}

/// Puts a slot on this core's free list.
#[inline(always)]
pub(super) fn recycle(section: &Section, stack: &'static Stack) {
    #[cold]
    fn share(section: &Section, class: usize) {
        section.on_kernel_stack(move |kernel| {
            with_local(kernel, class, |local| local.move_batch_to(&mut SHARED[class].lock()));
        });
    }
    let push = |local: &mut FreeList| {
        local.push(stack);
        local.count
    };
    if with_local(section, stack.class(), push) >= 2 * BATCH {
        share(section, stack.class());
    }
}

/// Puts a slot on the shared free list.
pub(super) fn recycle_shared(_: &KernelStack, stack: &'static Stack) {
    SHARED[stack.class()].lock().push(stack);
}
