//! Memory that a device may read and write.

use core::ptr::NonNull;

/// An owned block of memory that a device can reach.
///
/// # Safety
///
/// The block is zeroed at first, page-aligned, physically contiguous, coherent with the device and at least as long as
/// was asked. It stays at both of its addresses until the value is dropped, even if the value moves.
pub unsafe trait Dma: Sized + Send {
    /// Allocates `len` bytes, or returns `None` when memory is short.
    fn allocate(len: usize) -> Option<Self>;

    /// Where the processor finds the block.
    fn as_ptr(&self) -> NonNull<u8>;

    /// Where a device finds the block.
    fn physical(&self) -> u64;
}
