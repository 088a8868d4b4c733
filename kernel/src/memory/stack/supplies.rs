//! What one core freezes and thaws with. A batch of freezes frees just what the next thaws need, and the reverse, so it
//! is kept at hand for them.

use core::ptr::NonNull;

use super::policy::BATCH;
use crate::arch::KernelStack;
use crate::memory::frames::{self, Priority};
use crate::memory::heap::{self, Bins};
use crate::memory::paging::Tables;

/// The most that is kept of each thing.
const STOCK: usize = BATCH + BATCH / 4;

pub struct Supplies {
    /// Apart from the heap's bins, which a fault may find half-changed.
    chunks: Bins,
    frames: heapless::Vec<usize, STOCK>,
    /// Page tables that are ready for use, which saves clearing new ones.
    pub spare: Tables,
    /// Page tables that wait for a flush.
    pub retired: Tables,
}

impl Supplies {
    pub const fn new() -> Self {
        Self { chunks: Bins::new(), frames: heapless::Vec::new(), spare: Tables::EMPTY, retired: Tables::EMPTY }
    }

    #[inline(always)]
    pub fn take_frame(&mut self, kernel: &KernelStack, priority: Priority) -> Option<usize> {
        self.frames.pop().or_else(|| frames::allocate(kernel, priority))
    }

    /// # Safety
    /// As for [`frames::free`].
    #[inline(always)]
    pub unsafe fn give_frame(&mut self, kernel: &KernelStack, frame: usize) {
        if let Err(frame) = self.frames.push(frame) {
            // SAFETY: the same contract.
            unsafe { frames::free(kernel, frame) }
        }
    }

    /// When RAM is full, the frames of the stacks just frozen are what holds the next chunks.
    #[inline(always)]
    pub fn take_chunk(&mut self, kernel: &KernelStack, class: usize) -> Option<NonNull<u8>> {
        self.chunks.take(kernel, class, Priority::Stack).or_else(|| {
            self.shed(kernel, |_| 0);
            self.chunks.take(kernel, class, Priority::Stack)
        })
    }

    /// # Safety
    /// The chunk is of this class, and no longer used.
    #[inline(always)]
    pub unsafe fn give_chunk(&mut self, kernel: &KernelStack, class: usize, chunk: NonNull<u8>) {
        // SAFETY: the same contract.
        unsafe { self.chunks.give(kernel, class, chunk, STOCK) }
    }

    /// Makes spares of page tables that every core has flushed since they were retired.
    ///
    /// # Safety
    /// That is so.
    pub unsafe fn restock(&mut self, kernel: &KernelStack, mut tables: Tables) {
        self.spare.take_all(&mut tables);
        self.shed_tables(kernel, STOCK);
    }

    /// Gives back the chunks, and all but `keep(count)` of the frames, the tables and the heap's spare batches.
    #[cold]
    pub fn shed(&mut self, kernel: &KernelStack, keep: fn(usize) -> usize) {
        self.chunks.empty(kernel);
        heap::trim(kernel, keep);
        self.shed_tables(kernel, keep(self.spare.len()));
        // SAFETY: they were given to be freed.
        self.frames.drain(keep(self.frames.len())..).for_each(|frame| unsafe { frames::free(kernel, frame) });
    }

    fn shed_tables(&mut self, kernel: &KernelStack, keep: usize) {
        while self.spare.len() > keep
            && let Some(table) = self.spare.pop()
        {
            // SAFETY: no core has cached the way to a spare table.
            unsafe { frames::free(kernel, table) };
        }
    }
}
