//! Work that is done once, while everyone else who needs it parks.

use core::fmt;
use core::ops::Deref;

use super::{Latch, Mutex, WaitError, certain, untimed};
use crate::sched::{ParkReason, Wait};
use crate::thread::Interrupted;
use crate::time::Duration;

/// A cell that is written once. The initialiser may block; if it panics, the next caller tries its own.
pub struct OnceLock<T> {
    /// Written only under `turn`, so nobody ever spins on it.
    value: spin::Once<T>,
    turn: Mutex<()>,
    written: Latch,
}

impl<T> OnceLock<T> {
    /// Makes an empty cell.
    pub const fn new() -> Self {
        Self { value: spin::Once::new(), turn: Mutex::new(()), written: Latch::new(1) }
    }

    /// The value, if it has been written.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// The value, if it has been written.
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.value.get_mut()
    }

    /// Writes the value, or gives it back if the cell already has one.
    #[track_caller]
    pub fn set(&self, value: T) -> Result<(), T> {
        let mut unused = Some(value);
        self.get_or_init(|| unused.take().expect("an initialiser runs once"));
        unused.map_or(Ok(()), Err)
    }

    /// The value, made by `init` if there is none. Parks while another thread is making it.
    ///
    /// # Panics
    ///
    /// If `init` uses this cell in a way that would wait for itself.
    #[inline]
    #[track_caller]
    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> &T {
        match self.get() {
            Some(value) => value,
            None => self.initialise(init),
        }
    }

    /// Parks until some thread has written the value. An interrupt does not end the wait, and stays pending.
    #[track_caller]
    pub fn wait(&self) -> &T {
        certain(self.wait_within(Wait::new(ParkReason::Latch).uninterruptible()))
    }

    /// Like [`wait`](Self::wait), but an interrupt ends the wait.
    #[track_caller]
    pub fn wait_interruptibly(&self) -> Result<&T, Interrupted> {
        untimed(self.wait_within(Wait::new(ParkReason::Latch)))
    }

    /// Like [`wait`](Self::wait), but an interrupt or the time-out ends the wait.
    #[track_caller]
    pub fn wait_timeout(&self, timeout: Duration) -> Result<&T, WaitError> {
        self.wait_within(Wait::new(ParkReason::Latch).timeout(timeout))
    }

    /// Takes the value out, and leaves the cell empty.
    pub fn take(&mut self) -> Option<T> {
        core::mem::take(self).into_inner()
    }

    /// The value, if it has been written.
    pub fn into_inner(self) -> Option<T> {
        self.value.try_into_inner()
    }

    #[cold]
    #[track_caller]
    fn initialise(&self, init: impl FnOnce() -> T) -> &T {
        let _turn = self.turn.lock();
        self.get().unwrap_or_else(|| {
            let made = init();
            let value = self.value.call_once(|| made);
            self.written.count_down();
            value
        })
    }

    #[track_caller]
    fn wait_within(&self, wait: Wait) -> Result<&T, WaitError> {
        self.written.wait_within(wait)?;
        Ok(self.get().expect("the latch opens after the value is written"))
    }
}

impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> From<T> for OnceLock<T> {
    fn from(value: T) -> Self {
        Self { value: spin::Once::initialized(value), turn: Mutex::new(()), written: Latch::new(0) }
    }
}

impl<T: fmt::Debug> fmt::Debug for OnceLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OnceLock").field(&self.get()).finish()
    }
}

/// A value that is made at its first use.
pub struct LazyLock<T, F = fn() -> T> {
    value: OnceLock<T>,
    init: Mutex<Option<F>>,
}

impl<T, F: FnOnce() -> T> LazyLock<T, F> {
    /// Makes a value that `init` will supply.
    pub const fn new(init: F) -> Self {
        Self { value: OnceLock::new(), init: Mutex::new(Some(init)) }
    }

    /// Makes the value if nobody has yet, and returns it.
    ///
    /// # Panics
    ///
    /// If the initialiser panics, now or at an earlier use.
    #[inline]
    #[track_caller]
    pub fn force(this: &Self) -> &T {
        this.value.get_or_init(|| this.init.lock().take().expect("this LazyLock's initialiser panicked earlier")())
    }
}

impl<T, F: FnOnce() -> T> Deref for LazyLock<T, F> {
    type Target = T;

    #[inline]
    #[track_caller]
    fn deref(&self) -> &T {
        Self::force(self)
    }
}

impl<T: Default> Default for LazyLock<T> {
    fn default() -> Self {
        Self::new(T::default)
    }
}

impl<T: fmt::Debug, F> fmt::Debug for LazyLock<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LazyLock").field(&self.value.get()).finish()
    }
}

/// Runs a piece of work once.
#[derive(Debug, Default)]
pub struct Once(OnceLock<()>);

impl Once {
    /// Makes a `Once` that has not run.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// Calls `work` unless an earlier call has finished. Parks while another thread is at it.
    #[inline]
    #[track_caller]
    pub fn call_once(&self, work: impl FnOnce()) {
        self.0.get_or_init(work);
    }

    /// Whether a call has finished.
    pub fn is_completed(&self) -> bool {
        self.0.get().is_some()
    }
}
