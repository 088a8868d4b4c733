//! Memory-mapped registers.

use core::ptr::NonNull;
use core::sync::atomic::{Ordering, fence};

mod sealed {
    pub trait Sealed {}
}

/// An integer as wide as a register: `u8`, `u16`, `u32` or `u64`.
pub trait Register: Copy + sealed::Sealed {}

macro_rules! registers {
    ($($width:ty),*) => {$(
        impl sealed::Sealed for $width {}
        impl Register for $width {}
    )*};
}
registers!(u8, u16, u32, u64);

/// A window of a device's registers. Each access is one volatile load or store, checked against the window's bounds.
/// A write comes after all earlier accesses to memory, and a read before all later ones, as DMA needs.
///
/// A register can start a transfer to any address, so only `unsafe` code can make a window, and it answers for whom it
/// lends it to.
#[derive(Clone, Copy, Debug)]
pub struct Mmio {
    base: NonNull<u8>,
    len: usize,
}

// SAFETY: the window is device memory, which no Rust value occupies; the device orders accesses from different cores.
unsafe impl Send for Mmio {}
// SAFETY: as above.
unsafe impl Sync for Mmio {}

impl Mmio {
    /// Wraps the `len` bytes at `base`.
    ///
    /// # Safety
    ///
    /// They stay mapped for ever, and nothing done through the window makes the device touch memory that it was not lent.
    pub const unsafe fn new(base: NonNull<u8>, len: usize) -> Self {
        Self { base, len }
    }

    /// The window's size in bytes.
    pub const fn size(&self) -> usize {
        self.len
    }

    /// The `len` bytes at `offset`, or `None` if they reach outside this window.
    pub fn window(&self, offset: usize, len: usize) -> Option<Self> {
        // SAFETY: the offset was just seen to lie inside the mapping.
        (offset.checked_add(len)? <= self.len).then(|| Self { base: unsafe { self.base.add(offset) }, len })
    }

    /// Reads the register at `offset`.
    ///
    /// # Panics
    ///
    /// If the register is misaligned or outside the window.
    #[inline]
    #[track_caller]
    pub fn read<T: Register>(&self, offset: usize) -> T {
        // SAFETY: `register` checked bounds and alignment, and every bit pattern is a `T`.
        let value = unsafe { self.register::<T>(offset).read_volatile() };
        fence(Ordering::Acquire);
        value
    }

    /// Writes the register at `offset`.
    ///
    /// # Panics
    ///
    /// If the register is misaligned or outside the window.
    #[inline]
    #[track_caller]
    pub fn write<T: Register>(&self, offset: usize, value: T) {
        fence(Ordering::Release);
        // SAFETY: `register` checked bounds and alignment; the effect is the concern of whoever called `new`.
        unsafe { self.register::<T>(offset).write_volatile(value) }
    }

    #[inline]
    #[track_caller]
    fn register<T>(&self, offset: usize) -> NonNull<T> {
        self.locate(offset).expect("the register is misaligned or outside its window")
    }

    /// The address of a `T` at `offset`, if it is aligned and wholly inside.
    #[inline]
    pub(crate) fn locate<T>(&self, offset: usize) -> Option<NonNull<T>> {
        Some(self.window(offset, size_of::<T>())?.base.cast()).filter(|pointer: &NonNull<T>| pointer.is_aligned())
    }

    pub(crate) fn base(&self) -> NonNull<u8> {
        self.base
    }
}
