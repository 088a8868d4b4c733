//! Stands in for the machine: a lock that `loom` can see into, and a clock that a test moves.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use loom::sync::{Mutex, MutexGuard};

#[path = "../../../kernel/src/arch/instant.rs"]
mod instant;
pub use instant::Instant;

pub mod clock {
    use crate::atomic::{AtomicU64, Ordering};

    pub const NEVER: u64 = u64::MAX;

    loom::lazy_static! {
        pub static ref NOW: AtomicU64 = AtomicU64::new(0);
    }

    pub fn now() -> u64 {
        NOW.load(Ordering::Relaxed)
    }
}

loom::thread_local! {
    pub static CORE: Cell<usize> = Cell::new(0);
}

pub fn core_id() -> usize {
    CORE.with(Cell::get)
}

pub fn core_count() -> usize {
    2
}

/// Watching only saves time.
pub fn linger(_: impl Fn() -> bool) {}

pub struct Section;

pub struct SpinLock<T>(Mutex<T>);

pub struct SpinGuard<'a, T> {
    lock: &'a Mutex<T>,
    held: Option<MutexGuard<'a, T>>,
}

impl<T> SpinLock<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> SpinGuard<'_, T> {
        SpinGuard { lock: &self.0, held: self.0.lock().ok() }
    }

    pub fn lock_patiently(&self) -> SpinGuard<'_, T> {
        self.lock()
    }
}

impl<T> SpinGuard<'_, T> {
    pub fn section(&self) -> &Section {
        &Section
    }

    pub unsafe fn unlocked(&mut self, work: impl FnOnce(&mut Section)) {
        self.held = None;
        work(&mut Section);
        self.held = self.lock.lock().ok();
    }
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.held.as_ref().unwrap()
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.held.as_mut().unwrap()
    }
}
