//! Memory for devices.

use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;
use core::slice;

use hata_drivers::Dma;

use crate::arch::PAGE;
use crate::io::{Error, ErrorKind, Result};
use crate::memory::Frames;

/// Zeroed, page-aligned, physically contiguous bytes, which may lie anywhere in RAM.
///
/// This is the only memory to give a device. A stack will not do: its frames are freed whenever its thread is frozen.
pub struct DmaBuffer {
    frames: Frames,
    len: usize,
}

impl DmaBuffer {
    /// Allocates `len` bytes.
    pub fn new(len: usize) -> Result<Self> {
        Self::allocate(len).ok_or(Error::message(ErrorKind::OutOfMemory, "no contiguous memory for a DMA buffer"))
    }

    /// The address to give a device.
    #[inline]
    pub fn physical(&self) -> u64 {
        self.frames.physical()
    }

    /// The bytes' address, for volatile access while a device is using them.
    #[inline]
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.frames.as_ptr()
    }
}

// SAFETY: that is what `Frames` are.
unsafe impl Dma for DmaBuffer {
    fn allocate(len: usize) -> Option<Self> {
        Some(Self { frames: Frames::allocate(len.div_ceil(PAGE).max(1))?, len })
    }

    #[inline]
    fn as_ptr(&self) -> NonNull<u8> {
        self.as_ptr()
    }

    #[inline]
    fn physical(&self) -> u64 {
        self.physical()
    }
}

impl Deref for DmaBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are owned and initialised. Whoever lends them to a device has promised not to borrow them.
        unsafe { slice::from_raw_parts(self.as_ptr().as_ptr(), self.len) }
    }
}

impl DerefMut for DmaBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { slice::from_raw_parts_mut(self.as_ptr().as_ptr(), self.len) }
    }
}
