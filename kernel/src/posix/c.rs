//! C's ways of passing strings, buffers and results.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::slice;

/// Where a function leaves a result.
pub type Out<'a, T> = &'a mut MaybeUninit<T>;

/// A string parameter. Only a caller in C can make one, and it lasts for the call.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    /// The string, unless the pointer is null.
    pub fn get(&self) -> Option<&CStr> {
        // SAFETY: the caller passed a string.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }

    /// Its bytes. A null pointer has none.
    pub fn bytes(&self) -> &[u8] {
        self.get().map_or(&[], CStr::to_bytes)
    }
}

/// # Safety
/// `start` points at `count` items, or `count` is zero.
#[inline(always)]
pub unsafe fn items<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: by the contract.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(start, count) } }
}

/// # Safety
/// As for [`items`], and they are the caller's to change.
#[inline(always)]
pub unsafe fn items_mut<'a, T>(start: *mut T, count: usize) -> &'a mut [T] {
    // SAFETY: by the contract.
    if count == 0 { &mut [] } else { unsafe { slice::from_raw_parts_mut(start, count) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strnlen(text: *const u8, most: usize) -> usize {
    // SAFETY: the caller's bytes are readable up to a NUL, or `most` of them.
    (0..most).find(|&at| unsafe { *text.add(at) } == 0).unwrap_or(most)
}

/// Copies as much of `text` as fits with a NUL after it, and says whether that was all.
pub fn fill(buffer: &mut [u8], text: &[u8]) -> bool {
    let Some(room) = buffer.len().checked_sub(1) else { return false };
    let len = text.len().min(room);
    buffer[..len].copy_from_slice(&text[..len]);
    buffer[len] = 0;
    len == text.len()
}
