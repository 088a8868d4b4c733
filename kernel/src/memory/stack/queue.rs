//! Lists of stacks, linked through their records.

use core::sync::atomic::Ordering::Relaxed;

use super::Stack;

/// A first-in, first-out list of stacks.
pub struct Queue {
    first: u32,
    last: u32,
    pub len: usize,
}

impl Queue {
    pub const EMPTY: Self = Self { first: 0, last: 0, len: 0 };

    #[inline]
    pub fn push(&mut self, stack: &Stack) {
        match self.len {
            0 => self.first = stack.index(),
            // SAFETY: the index came from a record.
            _ => unsafe { Stack::at(self.last) }.next.store(stack.index(), Relaxed),
        }
        (self.last, self.len) = (stack.index(), self.len + 1);
    }

    /// Moves all of `other` to the back.
    pub fn take_all(&mut self, other: &mut Self) {
        let other = core::mem::replace(other, Self::EMPTY);
        if other.len > 0 {
            // SAFETY: the index came from a record.
            self.push(unsafe { Stack::at(other.first) });
            (self.last, self.len) = (other.last, self.len + other.len - 1);
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<&'static Stack> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: the index came from a record.
        let stack = unsafe { Stack::at(self.first) };
        self.first = stack.next.load(Relaxed);
        Some(stack)
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static Stack> {
        let mut rest = Self { ..*self };
        core::iter::from_fn(move || rest.pop())
    }
}
