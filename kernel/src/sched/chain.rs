//! An unbounded queue of runnable threads, linked through their blocks.

use core::ptr::NonNull;

use super::block::{Block, Runnable};

pub struct Chain {
    first: Option<NonNull<Block>>,
    last: Option<NonNull<Block>>,
    len: usize,
}

// SAFETY: it holds `Runnable`s, which any core may run.
unsafe impl Send for Chain {}

impl Chain {
    pub const fn new() -> Self {
        Self { first: None, last: None, len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = &Block> {
        // SAFETY: the chain holds these threads' `Runnable`s.
        let get = |block: Option<NonNull<Block>>| block.map(|block| unsafe { block.as_ref() });
        core::iter::successors(get(self.first), move |block| get(block.next.get()))
    }

    #[inline]
    pub fn push(&mut self, thread: Runnable) {
        thread.next.set(None);
        let block = Some(thread.into_raw());
        self.append(Self { first: block, last: block, len: 1 });
    }

    #[inline]
    pub fn append(&mut self, other: Self) {
        match self.last {
            // SAFETY: the chain holds that thread's `Runnable`.
            Some(last) => unsafe { last.as_ref() }.next.set(other.first),
            None => self.first = other.first,
        }
        (self.last, self.len) = (other.last.or(self.last), self.len + other.len);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Runnable> {
        // SAFETY: `push` was given its `Runnable`.
        let thread = unsafe { Runnable::new(self.first?) };
        self.first = thread.next.get();
        (self.last, self.len) = (self.first.and(self.last), self.len - 1);
        Some(thread)
    }
}
