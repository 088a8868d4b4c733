//! Data that a card sends from where it lies.

use alloc::sync::Arc;
use core::ops::{Deref, DerefMut, Range};
use core::ptr::NonNull;

use crate::Dma;

/// Bytes that can be lent to a card, as the end of a frame.
pub struct Store {
    bytes: NonNull<[u8]>,
    physical: u64,
    memory: Arc<dyn Send + Sync>,
}

// SAFETY: it alone reads and writes the bytes, and `Dma` memory is `Send`.
unsafe impl Send for Store {}

/// Owns the memory, and gives no access to it.
struct Kept<D>(D);

// SAFETY: a shared reference allows nothing.
unsafe impl<D> Sync for Kept<D> {}

/// Part of a [`Store`], whose memory lasts at least as long as this does.
pub struct Loan {
    pub(super) physical: u64,
    pub(super) len: u32,
    _memory: Arc<dyn Send + Sync>,
}

impl Store {
    /// Allocates `len` bytes, or returns `None` when memory is short.
    pub fn new<D: Dma + 'static>(len: usize) -> Option<Self> {
        let memory = D::allocate(len)?;
        let (bytes, physical) = (NonNull::slice_from_raw_parts(memory.as_ptr(), len), memory.physical());
        Some(Self { bytes, physical, memory: Arc::new(Kept(memory)) })
    }

    /// Lends `range`. The card sends whatever is there when it looks.
    #[inline]
    pub fn lend(&self, range: Range<usize>) -> Loan {
        let len = self[range.clone()].len() as u32;
        Loan { physical: self.physical + range.start as u64, len, _memory: Arc::clone(&self.memory) }
    }

    /// Whether a card may yet send some of it.
    pub fn is_lent(&self) -> bool {
        Arc::strong_count(&self.memory) > 1
    }
}

impl Deref for Store {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised and last as long as `memory`, and a card only reads them.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for Store {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and a loan gives the processor no access.
        unsafe { self.bytes.as_mut() }
    }
}
