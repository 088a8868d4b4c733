//! Giving a locked stack its pages, and taking them away.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::Stack;
use super::residency::{Locked, Phase, Tenancy};
use super::supplies::Supplies;
use crate::arch::{KernelStack, PAGE};
use crate::memory::class;
use crate::memory::frames::Priority;
use crate::memory::paging::{self, StackPage};

/// A locked stack.
pub struct Pages<'a> {
    kernel: &'a KernelStack,
    pub stack: &'static Stack,
    top: usize,
    pub lock: Locked<'static>,
}

impl<'a> Pages<'a> {
    #[inline(always)]
    pub fn lock(kernel: &'a KernelStack, stack: &'static Stack) -> Self {
        Self { kernel, stack, top: stack.top(), lock: stack.residency.lock() }
    }

    /// How many pages have frames.
    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.stack.pages.load(Relaxed)
    }

    /// The address of the page that has `above` pages above it.
    #[inline(always)]
    fn address(&self, above: u32) -> usize {
        self.top - (above as usize + 1) * PAGE
    }

    #[inline(always)]
    fn page(&self, above: u32) -> StackPage {
        debug_assert!(above < self.count());
        // SAFETY: the stack is locked, and the first `count` pages have frames.
        unsafe { StackPage::at(self.address(above)) }
    }

    #[inline(always)]
    fn chunk(&mut self) -> &mut Option<NonNull<u8>> {
        // SAFETY: the stack is locked.
        unsafe { &mut *self.stack.chunk.get() }
    }

    /// Moves between `Resident` and `Hidden`.
    #[inline(always)]
    pub fn set_visible(&mut self, visible: bool) {
        (0..self.count()).for_each(|above| self.page(above).set_present(visible));
        self.lock.set_phase(if visible { Phase::Resident } else { Phase::Hidden });
    }

    /// Adds a page below the others, ending in `bytes`. The frame is filled before any core can see it.
    #[inline(always)]
    pub fn grow(&mut self, supplies: &mut Supplies, bytes: &[u8], priority: Priority) -> Option<()> {
        let frame = supplies.take_frame(self.kernel, priority)?;
        // SAFETY: the frame is ours until it is mapped.
        unsafe {
            if !bytes.is_empty() {
                bytes.as_ptr().copy_to_nonoverlapping((frame + PAGE - bytes.len()) as *mut u8, bytes.len());
            }
            self.append(supplies, frame, priority).or_else(|| {
                supplies.give_frame(self.kernel, frame);
                None
            })
        }
    }

    /// # Safety
    /// The frame is the caller's, and if this succeeds, the stack's.
    #[inline(always)]
    unsafe fn append(&mut self, supplies: &mut Supplies, frame: usize, priority: Priority) -> Option<()> {
        // SAFETY: the stack is locked, and the page below the others has no frame.
        unsafe { paging::map_stack(self.kernel, self.address(self.count()), frame, &mut supplies.spare, priority)? };
        self.stack.pages.store(self.count() + 1, Relaxed);
        Some(())
    }

    /// Frees all but the live bytes at the top of a hidden stack, whose epoch has passed. Whole pages stay where they
    /// are. If the rest is too big for a size class, its frame is the chunk. Without memory, nothing changes.
    #[inline(always)]
    pub fn freeze(&mut self, supplies: &mut Supplies, tenancy: Tenancy) -> Option<()> {
        let live = if tenancy == Tenancy::Suspended { self.stack.live_bytes() } else { 0 };
        let (kept, part) = ((live / PAGE) as u32, live % PAGE);
        let class = class::of(part, 1).filter(|_| part > 0);
        let mut chunk = match class {
            Some(class) => Some(supplies.take_chunk(self.kernel, class)?),
            None => None,
        };
        for above in kept..self.count() {
            let frame = self.page(above).remove(&mut supplies.retired);
            // SAFETY: the other cores have flushed since the page was hidden, and this one does before it runs a
            // thread. The chunk's class holds `part` bytes.
            unsafe {
                match chunk {
                    _ if above > kept || part == 0 => {}
                    Some(chunk) => chunk.as_ptr().copy_from_nonoverlapping((frame + PAGE - part) as *const u8, part),
                    None => {
                        chunk = NonNull::new(frame as *mut u8);
                        continue;
                    }
                }
                supplies.give_frame(self.kernel, frame);
            }
        }
        *self.chunk() = chunk;
        self.stack.pages.store(kept, Relaxed);
        self.lock.set_phase(Phase::Frozen);
        Some(())
    }

    /// The word at `address`, wherever it is kept just now. A thread may be mounted on the stack and change it.
    pub fn word(&mut self, address: usize) -> Option<usize> {
        let depth = self.stack.top().checked_sub(address).filter(|_| address.is_multiple_of(size_of::<usize>()))?;
        let (above, live) = (u32::try_from(depth.checked_sub(1)? / PAGE).ok()?, self.stack.live_bytes());
        let place = if above < self.count() {
            self.page(above).frame() + address % PAGE
        } else {
            let chunk = self.chunk().filter(|_| depth <= live)?.addr().get();
            chunk + if class::of(live % PAGE, 1).is_some() { live - depth } else { address % PAGE }
        };
        // SAFETY: the lock keeps the frames and the chunk, which `freeze` laid out this way.
        Some(unsafe { crate::arch::read_racily(place) })
    }

    /// Makes a frozen stack resident, and says whether it had live bytes. Without memory, nothing changes.
    #[inline(always)]
    pub fn thaw(&mut self, supplies: &mut Supplies, priority: Priority) -> Option<bool> {
        let (kept, chunk) = (self.count(), *self.chunk());
        if let Some(chunk) = chunk {
            let part = self.stack.live_bytes() % PAGE;
            // SAFETY: `freeze` made the chunk for this size, and the stack pointer has not moved since.
            unsafe {
                match class::of(part, 1) {
                    Some(class) => {
                        self.grow(supplies, core::slice::from_raw_parts(chunk.as_ptr(), part), priority)?;
                        supplies.give_chunk(self.kernel, class, chunk);
                    }
                    None => self.append(supplies, chunk.addr().get(), priority)?,
                }
            }
            *self.chunk() = None;
        } else if kept == 0 {
            self.grow(supplies, &[], priority)?;
        }
        (0..kept).for_each(|above| self.page(above).set_present(true));
        self.lock.set_phase(Phase::Resident);
        Some(kept > 0 || chunk.is_some())
    }
}
