//! Device memory for frames, in the two shapes that cards need.

use alloc::collections::VecDeque;
use core::mem::ManuallyDrop;
use core::ops::Range;

use super::Loan;
use crate::Dma;

/// The size of a receive buffer: a whole ordinary frame fits.
pub(super) const BUFFER_LEN: usize = 2048;
const CACHE_LINE: usize = 64;

/// Memory whose address a card keeps, and which is therefore never freed.
pub(super) struct Region<D> {
    memory: ManuallyDrop<D>,
    len: usize,
}

impl<D: Dma> Region<D> {
    pub(super) fn new(len: usize) -> Option<Self> {
        Some(Self { memory: ManuallyDrop::new(D::allocate(len)?), len })
    }

    pub(super) fn physical(&self, offset: usize) -> u64 {
        self.memory.physical() + offset as u64
    }

    /// The address of element `index`, were the region an array of `T`.
    pub(super) fn element<T>(&self, index: usize) -> *mut T {
        assert!(index < self.len / size_of::<T>());
        self.memory.as_ptr().as_ptr().cast::<T>().wrapping_add(index)
    }

    /// # Safety
    ///
    /// No part of `range` is lent to the card.
    #[inline]
    pub(super) unsafe fn bytes(&mut self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: by the contract, and the borrow keeps out every other reference.
        unsafe { self.lend(range) }
    }

    /// # Safety
    ///
    /// Nothing else touches `range` while the result is in use.
    #[inline]
    unsafe fn lend(&mut self, range: Range<usize>) -> &'static mut [u8] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is inside memory that is initialised and never freed.
        unsafe { core::slice::from_raw_parts_mut(self.memory.as_ptr().add(range.start).as_ptr(), range.len()) }
    }
}

/// The place of one outgoing frame in a card's memory.
#[must_use = "its queue stalls unless it is committed"]
pub struct Room {
    /// The driver's header, and then the frame.
    pub(super) bytes: &'static mut [u8],
    pub(super) header_len: usize,
    physical: u64,
    token: u32,
    pub(super) loan: Option<Loan>,
}

impl Room {
    /// The frame, to be written.
    #[inline]
    pub fn frame(&mut self) -> &mut [u8] {
        &mut self.bytes[self.header_len..]
    }

    /// Has the frame go on with these bytes.
    #[inline]
    pub fn append(&mut self, loan: Loan) {
        self.loan = Some(loan);
    }
}

/// Outgoing frames of any size, end to end in a circle. It starts over when empty, so a light load stays in warm memory.
pub(super) struct Arena<D> {
    region: Region<D>,
    /// The frames in flight, oldest first.
    frames: VecDeque<Frame>,
    /// The token of the oldest frame. Tokens count up.
    oldest: u32,
    /// The end of the newest frame.
    end: usize,
}

struct Frame {
    start: usize,
    /// Whether the card has finished with it.
    done: bool,
    loan: Option<Loan>,
}

impl<D: Dma> Arena<D> {
    pub(super) fn new(len: usize) -> Option<Self> {
        Some(Self { region: Region::new(len)?, frames: VecDeque::new(), oldest: 0, end: 0 })
    }

    /// Makes room for a frame.
    #[inline]
    pub(super) fn push(&mut self, len: usize) -> Option<Room> {
        let room = len.max(1).next_multiple_of(CACHE_LINE);
        let (start, limit) = match self.frames.front().map(|frame| frame.start) {
            None => (0, self.region.len),
            Some(oldest) if self.end <= oldest => (self.end, oldest),
            Some(_) if self.end + room <= self.region.len => (self.end, self.region.len),
            Some(oldest) => (0, oldest),
        };
        if start + room > limit {
            return None;
        }
        let token = self.oldest.wrapping_add(self.frames.len() as u32);
        self.frames.push_back(Frame { start, done: false, loan: None });
        self.end = start + room;
        // SAFETY: the range lies between the end of the newest frame in flight and the start of the oldest. It stays
        // in flight until its token is released, which only `seal` gives out.
        let bytes = unsafe { self.region.lend(start..start + len) };
        Some(Room { bytes, header_len: 0, physical: self.region.physical(start), token, loan: None })
    }

    /// Ends the writing of a frame, and returns its token, its physical address and its length. Its loan is kept
    /// until the token comes back.
    #[inline]
    pub(super) fn seal(&mut self, room: Room) -> (u32, u64, usize) {
        let is_ours = room.physical.wrapping_sub(self.region.physical(0)) < self.region.len as u64;
        assert!(is_ours, "a frame is committed to the queue that made room for it");
        self.frame(room.token).loan = room.loan;
        (room.token, room.physical, room.bytes.len())
    }

    #[inline]
    fn frame(&mut self, token: u32) -> &mut Frame {
        &mut self.frames[token.wrapping_sub(self.oldest) as usize]
    }

    /// Takes a frame back from the card. Frames may come back in any order.
    #[inline]
    pub(super) fn release(&mut self, token: u32) {
        self.frame(token).done = true;
        while self.frames.pop_front_if(|frame| frame.done).is_some() {
            self.oldest = self.oldest.wrapping_add(1);
        }
    }
}
