//! The frame allocator. A frame is known by its address in the direct map.

use core::cell::RefCell;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::bitmap::Bitmap;
use crate::arch::{self, DIRECT_MAP, KernelStack, PAGE, Section, SpinLock, per_core};

/// The frames that move between a core's cache and the bitmap at once.
const BATCH: usize = 32;
/// Frames, for each core, that only kernel sections may take.
const KERNEL_RESERVE: usize = 64;
/// Frames that the heap leaves for stacks: this many, and one in [`STACK_RESERVE_SHARE`].
const STACK_RESERVE: usize = 512;
const STACK_RESERVE_SHARE: usize = 128;

/// Who is asking. When memory runs out the heap is refused first, so that threads can still run and give some back.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Priority {
    Heap,
    /// Another page for a stack that is deep already, and may be running away.
    DeepGrowth,
    /// The heap, for kernel code that cannot give up half-way.
    Privileged,
    /// Another page for a shallow stack.
    Growth,
    /// Freezing and thawing. Stopping a thread frees nothing, so one that only wants to go on must be refused last.
    Stack,
    Kernel,
}

impl Priority {
    /// The frames that it must leave free.
    #[inline]
    fn floor(self) -> usize {
        let kernel = KERNEL_RESERVE * arch::core_count();
        let stacks = STACK_RESERVE + TOTAL.load(Relaxed) / STACK_RESERVE_SHARE;
        match self {
            Self::Heap => kernel + stacks,
            Self::DeepGrowth => kernel + stacks * 3 / 4,
            Self::Privileged => kernel + stacks / 3,
            Self::Growth => kernel + stacks / 6,
            Self::Stack => kernel,
            Self::Kernel => 0,
        }
    }

    /// The frames that it may still take.
    #[inline]
    pub fn available(self) -> usize {
        free_count().saturating_sub(self.floor())
    }
}

static BITMAP: SpinLock<Bitmap> = SpinLock::new(Bitmap::new(&mut []));
/// The bitmap's count, readable without its lock.
static FREE: AtomicUsize = AtomicUsize::new(0);
static TOTAL: AtomicUsize = AtomicUsize::new(0);

type Cache = heapless::Vec<usize, { 2 * BATCH }>;

per_core! {
    static CACHES: RefCell<Cache> = RefCell::new(heapless::Vec::new());
}

fn with_bitmap<R>(_: &KernelStack, change: impl FnOnce(&mut Bitmap<'static>) -> R) -> R {
    let mut bitmap = BITMAP.lock();
    let result = change(&mut bitmap);
    FREE.store(bitmap.free(), Relaxed);
    result
}

fn address_of(number: usize) -> usize {
    DIRECT_MAP + number * PAGE
}

fn numbers(address: usize, count: usize) -> Range<usize> {
    let first = (address - DIRECT_MAP) / PAGE;
    first..first + count
}

/// Hands the allocator its bitmap, all zeros, and the numbers of the free frames.
///
/// # Safety
/// Nothing else uses those frames.
pub(super) unsafe fn init(stack: &KernelStack, words: &'static mut [u64], free: impl Iterator<Item = Range<usize>>) {
    with_bitmap(stack, |bitmap| {
        *bitmap = Bitmap::new(words);
        free.for_each(|frames| bitmap.release(frames));
    });
    TOTAL.store(free_count(), Relaxed);
}

/// The frames that are free, less the few in each core's cache.
#[inline]
pub fn free_count() -> usize {
    FREE.load(Relaxed)
}

/// The frames that were free at boot.
#[inline]
pub fn total_count() -> usize {
    TOTAL.load(Relaxed)
}

/// Takes one frame, with whatever it last held.
#[inline(always)]
pub fn allocate(stack: &KernelStack, priority: Priority) -> Option<usize> {
    if priority < Priority::Stack && priority.available() == 0 {
        return None;
    }
    let mut cache = CACHES.get(stack).borrow_mut();
    if cache.is_empty() {
        refill(stack, &mut cache, priority);
    }
    cache.pop()
}

#[cold]
fn refill(stack: &KernelStack, cache: &mut Cache, priority: Priority) {
    // A batch from the kernel's reserve would serve the next callers too, whoever they are.
    let batch = if priority == Priority::Kernel { 1 } else { BATCH };
    with_bitmap(stack, |bitmap| {
        cache.extend((0..batch.min(priority.available())).map_while(|_| bitmap.take_lowest()).map(address_of));
    });
}

/// Gives back the `count` frames that have been in the cache longest.
#[cold]
fn drain(stack: &KernelStack, cache: &mut Cache, count: usize) {
    with_bitmap(stack, |bitmap| cache.drain(..count).for_each(|frame| bitmap.release(numbers(frame, 1))));
}

/// Gives one frame back.
///
/// # Safety
/// It is the caller's, and no core can still reach it through a stale mapping.
#[inline(always)]
pub unsafe fn free(stack: &KernelStack, frame: usize) {
    let mut cache = CACHES.get(stack).borrow_mut();
    if cache.is_full() {
        drain(stack, &mut cache, BATCH);
    }
    let _ = cache.push(frame);
}

/// Gives this core's cached frames back, for other cores to use.
pub(super) fn empty_cache(stack: &KernelStack) {
    let mut cache = CACHES.get(stack).borrow_mut();
    let count = cache.len();
    drain(stack, &mut cache, count);
}

/// Takes `count` frames in a row, the first a multiple of `align` frames.
pub fn allocate_run(stack: &KernelStack, count: usize, align: usize, priority: Priority) -> Option<usize> {
    if count == 1 && align == 1 {
        return allocate(stack, priority);
    }
    with_bitmap(stack, |bitmap| (priority.available() >= count).then(|| bitmap.take_run(count, align))?).map(address_of)
}

/// Gives a run back.
///
/// # Safety
/// As for [`free`].
pub unsafe fn free_run(stack: &KernelStack, first: usize, count: usize) {
    match count {
        // SAFETY: the same contract.
        1 => unsafe { free(stack, first) },
        _ => with_bitmap(stack, |bitmap| bitmap.release(numbers(first, count))),
    }
}

/// Takes one frame of zeros.
pub(super) fn allocate_zeroed(stack: &KernelStack, priority: Priority) -> Option<usize> {
    // SAFETY: the frame is ours.
    allocate(stack, priority).inspect(|&frame| unsafe { (frame as *mut u8).write_bytes(0, PAGE) })
}

/// Zeroed pages that are contiguous in physical memory, as a device needs them.
pub struct Frames {
    first: usize,
    count: usize,
}

impl Frames {
    /// Takes `count` pages, at least one.
    pub fn allocate(count: usize) -> Option<Self> {
        let count = count.max(1);
        let section = Section::enter();
        let priority = super::heap::priority(&section, count.saturating_mul(PAGE));
        let first = section.on_kernel_stack(move |stack| allocate_run(stack, count, 1, priority))?;
        let frames = Self { first, count };
        // SAFETY: the run is ours.
        unsafe { frames.as_ptr().write_bytes(0, frames.len()) };
        Some(frames)
    }

    /// The first byte, as the CPU sees it.
    pub fn as_ptr(&self) -> NonNull<u8> {
        NonNull::new(self.first as *mut u8).expect("the direct map is not at zero")
    }

    /// The first byte, as a device sees it.
    pub fn physical(&self) -> u64 {
        (self.first - DIRECT_MAP) as u64
    }

    /// The length in bytes.
    pub fn len(&self) -> usize {
        self.count * PAGE
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        let (first, count) = (self.first, self.count);
        // SAFETY: the run is ours, and only in the direct map.
        Section::enter().on_kernel_stack(move |stack| unsafe { free_run(stack, first, count) });
    }
}
