//! One value for each core.
//!
//! The linker gathers all such statics into a template, and each core gets a copy of it. So what a core uses on every
//! switch lies on one page, with no other core's data beside it.

use core::cell::UnsafeCell;
use core::marker::PhantomData;

use super::{Section, core_count, cpu};

/// Declares a [`PerCore`] static. Those marked `hot` are kept together.
macro_rules! per_core {
    ($(#[$doc:meta])* hot $visibility:vis static $name:ident: $type:ty = $value:expr;) => {
        $crate::arch::per_core!(".per_core.hot" $(#[$doc])* $visibility static $name: $type = $value;);
    };
    ($section:literal $(#[$doc:meta])* $visibility:vis static $name:ident: $type:ty = $value:expr;) => {
        $(#[$doc])*
        #[cfg_attr(guest, unsafe(link_section = $section))]
        $visibility static $name: $crate::arch::PerCore<$type> = {
            let value: $type = $value;
            // SAFETY: it is in the template.
            unsafe { $crate::arch::PerCore::new(value) }
        };
    };
    ($($item:tt)*) => {
        $crate::arch::per_core!(".per_core.rest" $($item)*);
    };
}
pub(crate) use per_core;

/// The template of one `T` for each core.
pub struct PerCore<T>(UnsafeCell<T>);

// SAFETY: a core reaches another's value only if `T` is `Sync`. Its own is reached by one thread after another.
unsafe impl<T: Send> Sync for PerCore<T> {}

/// Where the template starts, its length, and where the copies start.
fn layout() -> (usize, usize, usize) {
    unsafe extern "C" {
        // From `hata.ld`.
        static __per_core_start: u8;
        static __per_core_end: u8;
        static __per_core_copies: u8;
    }
    let [start, end, copies] = [&raw const __per_core_start, &raw const __per_core_end, &raw const __per_core_copies];
    (start.expose_provenance(), end.addr() - start.addr(), copies.expose_provenance())
}

/// The distance from the template to a core's copy.
#[inline]
pub(super) fn distance(core: usize) -> usize {
    let (start, length, copies) = layout();
    copies - start + core * length
}

/// Gives a core its copy.
///
/// # Safety
/// Called once for each core, before its values are used.
pub(super) unsafe fn copy_for(core: usize) {
    let (start, length, _) = layout();
    // SAFETY: the linker script leaves room for `MAX_CORES` copies, and the template is never used as a value.
    unsafe { (start as *const u8).copy_to_nonoverlapping((start + distance(core)) as *mut u8, length) }
}

impl<T> PerCore<T> {
    /// # Safety
    /// Only for [`per_core!`].
    pub const unsafe fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    #[inline(always)]
    fn at(&self, distance: usize) -> &T {
        // SAFETY: callers pass the distance of a core that has its copy.
        unsafe { &*core::ptr::with_exposed_provenance(self.0.get().addr() + distance) }
    }

    /// This core's value, for as long as the code is sure to stay on it.
    #[inline(always)]
    pub fn get<'a>(&'a self, section: &'a Section) -> &'a T {
        Here::new(section).get(self)
    }
}

/// This core's copy, looked up once for several values.
#[derive(Clone, Copy)]
pub struct Here<'a>(usize, PhantomData<&'a Section>);

impl<'a> Here<'a> {
    #[inline(always)]
    pub fn new(_: &'a Section) -> Self {
        Self(cpu::distance(), PhantomData)
    }

    #[inline(always)]
    pub fn get<T>(self, values: &'a PerCore<T>) -> &'a T {
        values.at(self.0)
    }
}

impl<T: Sync> PerCore<T> {
    /// Any core's value.
    #[inline]
    pub fn of(&self, core: usize) -> &T {
        assert!(core < core_count());
        self.at(distance(core))
    }

    /// Every core's value, in order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..core_count()).map(|core| self.of(core))
    }
}
