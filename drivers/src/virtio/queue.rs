//! The split virtqueue (virtio 1.2, 2.7).
//!
//! The device can write to the rings at any time, so the free list and the shape of each chain are kept in private
//! memory. Only the used ring is read back, and each of its entries is checked against that record.

use alloc::boxed::Box;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU16, Ordering, fence};

use virtio_spec::virtq::{AvailF, Desc, DescF, UsedElem, UsedF};

use super::{Doorbell, Error};
use crate::Dma;

/// Each ring starts with 16 bits of flags and 16 of index, and ends with 16 of event index.
const FLAGS: usize = 0;
const INDEX: usize = 2;
const ENTRIES: usize = 4;
const EVENT_LEN: usize = 2;
/// The used ring starts a cache line, so that driver and device write to different ones.
const CACHE_LINE: usize = 64;

/// One physically contiguous part of a request.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    physical: u64,
    len: u32,
    writable: bool,
}

impl Buffer {
    /// Memory that the device reads.
    #[inline]
    pub const fn readable(physical: u64, len: u32) -> Self {
        Self { physical, len, writable: false }
    }

    /// Memory that the device writes. In a chain it comes after all that is read.
    #[inline]
    pub const fn writable(physical: u64, len: u32) -> Self {
        Self { physical, len, writable: true }
    }
}

/// A request that the device has finished with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Used {
    /// What was passed to [`Queue::add`].
    pub token: u32,
    /// How many bytes the device wrote: never more than the chain's writable buffers hold.
    pub len: u32,
}

/// What the driver remembers of a descriptor.
#[derive(Clone, Copy, Default)]
struct Shadow {
    /// The next descriptor of its chain, or of the free list.
    next: u16,
    /// The chain's length if this is the head of one in flight, else 0. The fields below go with it.
    count: u16,
    last: u16,
    capacity: u32,
    token: u32,
}

/// A split virtqueue. Its rings are never freed, since the device keeps their addresses.
pub struct Queue {
    base: NonNull<u8>,
    physical: u64,
    available: usize,
    used: usize,
    size: u16,
    event_index: bool,
    doorbell: Doorbell,
    shadows: Box<[Shadow]>,
    free_head: u16,
    free: u16,
    /// Counts, modulo 2^16, of chains added, shown to the device, and taken back.
    added: u16,
    published: u16,
    popped: u16,
}

// SAFETY: the rings belong to this value alone, and `Dma` memory is `Send`.
unsafe impl Send for Queue {}

impl Queue {
    /// Allocates the rings for `size` descriptors, a power of two. Interrupts start enabled.
    pub fn new<D: Dma>(size: u16, event_index: bool, doorbell: Doorbell) -> Result<Self, Error> {
        assert!(size.is_power_of_two(), "a split queue's size is a power of two");
        let count = usize::from(size);
        let available = count * size_of::<Desc>();
        let used = (available + ENTRIES + count * size_of::<u16>() + EVENT_LEN).next_multiple_of(CACHE_LINE);
        let len = used + ENTRIES + count * size_of::<UsedElem>() + EVENT_LEN;
        let memory = ManuallyDrop::new(D::allocate(len).ok_or(Error::OutOfMemory)?);
        Ok(Self {
            base: memory.as_ptr(),
            physical: memory.physical(),
            available,
            used,
            size,
            event_index,
            doorbell,
            shadows: (1..=size).map(|next| Shadow { next, ..Shadow::default() }).collect(),
            free_head: 0,
            free: size,
            added: 0,
            published: 0,
            popped: 0,
        })
    }

    /// The physical addresses of the descriptor table, the available ring and the used ring.
    pub fn addresses(&self) -> [u64; 3] {
        [0, self.available, self.used].map(|offset| self.physical + offset as u64)
    }

    /// How many descriptors the queue has.
    #[inline]
    pub fn size(&self) -> u16 {
        self.size
    }

    /// How many descriptors are free. Each buffer of a chain takes one.
    #[inline]
    pub fn free(&self) -> u16 {
        self.free
    }

    /// Queues one request. The device sees it after the next [`kick`](Self::kick) or [`publish`](Self::publish).
    ///
    /// # Safety
    ///
    /// The buffers stay allocated until [`pop`](Self::pop) returns `token`, for ever if it does not, and until then
    /// nothing else touches the writable ones or writes the others.
    #[inline]
    pub unsafe fn add(&mut self, chain: &[Buffer], token: u32) -> Result<(), Error> {
        assert!(!chain.is_empty(), "a request has at least one buffer");
        if chain.len() > usize::from(self.free) {
            return Err(Error::QueueFull);
        }
        let (head, count) = (self.free_head, chain.len() as u16);
        let (mut last, mut capacity) = (head, 0u32);
        for (position, buffer) in chain.iter().enumerate() {
            last = self.free_head;
            self.free_head = self.shadows[usize::from(last)].next;
            let mut flags = DescF::empty();
            flags.set(DescF::WRITE, buffer.writable);
            flags.set(DescF::NEXT, position + 1 < chain.len());
            capacity = capacity.saturating_add(if buffer.writable { buffer.len } else { 0 });
            let descriptor =
                Desc { addr: buffer.physical.into(), len: buffer.len.into(), flags, next: self.free_head.into() };
            // SAFETY: `last` indexed `shadows`, which is as long as the table, and the device ignores free descriptors.
            unsafe { self.base.cast::<Desc>().add(last.into()).write(descriptor) };
        }
        let shadow = &mut self.shadows[usize::from(head)];
        *shadow = Shadow { next: shadow.next, count, last, capacity, token };
        self.free -= count;
        self.store(self.available + ENTRIES + self.slot(self.added) * size_of::<u16>(), head);
        self.added = self.added.wrapping_add(1);
        Ok(())
    }

    /// Shows the device all that was added, and returns the doorbell if the device wants it rung.
    #[inline]
    #[must_use = "the device may sleep until the doorbell rings"]
    pub fn publish(&mut self) -> Option<Doorbell> {
        let fresh = self.added.wrapping_sub(self.published);
        if fresh == 0 {
            return None;
        }
        self.published = self.added;
        self.store(self.available + INDEX, self.added);
        // The device asks for a notification and then reads the index; one of the two sides must see the other's store.
        fence_against_device();
        let wanted = if self.event_index {
            let event = self.load(self.used + ENTRIES + usize::from(self.size) * size_of::<UsedElem>());
            self.added.wrapping_sub(event).wrapping_sub(1) < fresh
        } else {
            self.load(self.used + FLAGS) & UsedF::NO_NOTIFY.bits().to_ne() == 0
        };
        wanted.then_some(self.doorbell)
    }

    /// Publishes, and rings the doorbell if the device wants that.
    #[inline]
    pub fn kick(&mut self) {
        if let Some(doorbell) = self.publish() {
            doorbell.ring();
        }
    }

    /// Kicks, and spins until a request finishes, for some seconds at most. It is for a device's set-up.
    pub fn kick_and_spin(&mut self) -> Result<Used, Error> {
        const PATIENCE: usize = 100_000_000;
        self.disable_interrupts();
        self.kick();
        (0..PATIENCE).inspect(|_| core::hint::spin_loop()).find(|_| self.has_used());
        self.pop()?.ok_or(Error::Unresponsive)
    }

    /// Whether [`pop`](Self::pop) has something to report.
    #[inline]
    pub fn has_used(&self) -> bool {
        self.load(self.used + INDEX) != self.popped
    }

    /// Takes the next finished request. After an error the device is broken: the entry stays, and so do the buffers
    /// of every request in flight.
    #[inline]
    pub fn pop(&mut self) -> Result<Option<Used>, Error> {
        if !self.has_used() {
            return Ok(None);
        }
        let offset = self.used + ENTRIES + self.slot(self.popped) * size_of::<UsedElem>();
        // SAFETY: the slot is inside the used ring, which is aligned for its entries, and any bits are valid.
        let entry = unsafe { self.base.add(offset).cast::<UsedElem>().read_volatile() };
        let (head, len) = (entry.id.to_ne(), entry.len.to_ne());
        let shadow = self.shadows.get_mut(head as usize).filter(|shadow| shadow.count != 0).ok_or(Error::BadId)?;
        // Some devices report what they read from a chain that they cannot write. That length is never used.
        if len > shadow.capacity && shadow.capacity != 0 {
            return Err(Error::BadLength);
        }
        let Shadow { count, last, capacity, token, .. } = *shadow;
        shadow.count = 0;
        self.shadows[usize::from(last)].next = self.free_head;
        self.free_head = head as u16;
        self.free += count;
        self.popped = self.popped.wrapping_add(1);
        Ok(Some(Used { token, len: len.min(capacity) }))
    }

    /// Asks for an interrupt at the next completion. Returns `true` if none is waiting, so that the caller may sleep;
    /// otherwise no interrupt is promised, and it must pop again. Call it before every sleep.
    #[inline]
    #[must_use = "a request may have finished before interrupts were on"]
    pub fn enable_interrupts(&mut self) -> bool {
        self.suppress(self.popped, AvailF::empty());
        // The mirror image of the fence in `publish`.
        fence_against_device();
        !self.has_used()
    }

    /// Asks the device not to interrupt. It is a hint: one may come anyway.
    #[inline]
    pub fn disable_interrupts(&mut self) {
        self.suppress(self.popped.wrapping_sub(1), AvailF::NO_INTERRUPT);
    }

    #[inline]
    fn suppress(&mut self, event: u16, flags: AvailF) {
        if self.event_index {
            self.store(self.available + ENTRIES + usize::from(self.size) * size_of::<u16>(), event);
        } else {
            self.store(self.available + FLAGS, flags.bits().to_ne());
        }
    }

    #[inline]
    fn slot(&self, count: u16) -> usize {
        usize::from(count & (self.size - 1))
    }

    #[inline]
    fn field(&self, offset: usize) -> &AtomicU16 {
        // SAFETY: callers name an even offset inside the rings, which live for ever.
        unsafe { self.base.add(offset).cast().as_ref() }
    }

    #[inline]
    fn load(&self, offset: usize) -> u16 {
        u16::from_le(self.field(offset).load(Ordering::Acquire))
    }

    #[inline]
    fn store(&self, offset: usize, value: u16) {
        self.field(offset).store(value.to_le(), Ordering::Release);
    }
}

/// Keeps a store to the ring ahead of the next load from it.
///
/// QEMU 7.2 drops every fence on a machine of one core (`tcg_gen_mb` emits one only under `CF_PARALLEL`), although its
/// devices run on another host thread. So under load an interrupt or a notification is lost. It reads the time-stamp
/// counter under a spin lock (`cpu_get_ticks`), which is a fence on an x86 host; a real CPU takes a few cycles for that.
#[inline]
fn fence_against_device() {
    fence(Ordering::SeqCst);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86_64 CPU has the instruction, and it changes only these registers.
    unsafe {
        core::arch::asm!("rdtsc", out("eax") _, out("edx") _, options(nostack, preserves_flags));
    }
}
