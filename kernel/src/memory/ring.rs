//! An intrusive queue that is one word big and can remove any member at once. Slabs, timers and waiters use it.

use core::cell::Cell;
use core::ptr::NonNull;

/// A member's place in a [`Ring`]. Whatever guards the ring guards these.
pub struct Links<T> {
    previous: Cell<Option<NonNull<T>>>,
    next: Cell<Option<NonNull<T>>>,
}

impl<T> Links<T> {
    /// Links that are in no ring.
    pub const fn new() -> Self {
        Self { previous: Cell::new(None), next: Cell::new(None) }
    }

    /// The address of a word that is zero just while the member is in no ring.
    pub fn next_address(&self) -> usize {
        self.next.as_ptr().expose_provenance()
    }

    /// Whether the member is in a ring.
    #[inline(always)]
    pub fn is_linked(&self) -> bool {
        self.next.get().is_some()
    }
}

/// Something that can be in a [`Ring`].
pub trait Member: Sized {
    /// The same links at every call.
    fn links(&self) -> &Links<Self>;
}

/// A circular, doubly linked list. Members do not point back at it, so it may move.
pub struct Ring<T> {
    first: Option<NonNull<T>>,
}

// SAFETY: members' links are reached only through the ring.
unsafe impl<T> Send for Ring<T> {}

/// The links of a member of a ring, which `push_back`'s caller keeps alive.
#[inline(always)]
fn links<'a, T: Member + 'a>(member: Option<NonNull<T>>) -> &'a Links<T> {
    // SAFETY: as above; a linked member always has both neighbours.
    unsafe { member.unwrap_unchecked().as_ref().links() }
}

impl<T: Member> Ring<T> {
    /// An empty ring.
    pub const fn new() -> Self {
        Self { first: None }
    }

    /// The oldest member.
    #[inline(always)]
    pub fn first(&self) -> Option<NonNull<T>> {
        self.first
    }

    /// Adds a member at the end.
    ///
    /// # Safety
    /// It is in no ring, and stays alive and in place until it is removed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn push_back(&mut self, member: NonNull<T>) {
        let member = Some(member);
        let (previous, next) = match self.first {
            None => {
                self.first = member;
                (member, member)
            }
            first => {
                let last = links(first).previous.replace(member);
                links(last).next.set(member);
                (last, first)
            }
        };
        links(member).previous.set(previous);
        links(member).next.set(next);
    }

    /// Adds a member at the front.
    ///
    /// # Safety
    /// As for [`Self::push_back`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn push_front(&mut self, member: NonNull<T>) {
        // SAFETY: the same contract.
        unsafe { self.push_back(member) };
        self.first = Some(member);
    }

    /// Takes a member out.
    ///
    /// # Safety
    /// It is in this ring.
    #[inline(always)]
    pub unsafe fn remove(&mut self, member: NonNull<T>) {
        let member = Some(member);
        let (previous, next) = (links(member).previous.get(), links(member).next.take());
        if next == member {
            self.first = None;
            return;
        }
        links(previous).next.set(next);
        links(next).previous.set(previous);
        if self.first == member {
            self.first = next;
        }
    }

    /// Takes the oldest member out.
    #[inline(always)]
    pub fn pop_front(&mut self) -> Option<NonNull<T>> {
        let first = self.first?;
        // SAFETY: it is in this ring.
        unsafe { self.remove(first) };
        Some(first)
    }

    /// The members, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = NonNull<T>> {
        // SAFETY: each is a member.
        core::iter::successors(self.first, |&at| unsafe { self.after(at) })
    }

    /// The member that joined next after this one.
    ///
    /// # Safety
    /// It is in this ring.
    #[inline(always)]
    pub unsafe fn after(&self, member: NonNull<T>) -> Option<NonNull<T>> {
        links(Some(member)).next.get().filter(|&next| Some(next) != self.first)
    }
}
