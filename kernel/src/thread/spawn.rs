//! Starting threads and waiting for them.

use alloc::boxed::Box;
use alloc::string::String;
use core::any::Any;
use core::fmt;

use crate::sched::{Failure, Options, SpawnError, StopCause, Task, Thread, Unstarted};

/// Starts a thread. It panics if memory has run out; [`Builder::spawn`] returns an error instead.
#[inline]
#[track_caller]
pub fn spawn<F: FnOnce() -> T + Send + 'static, T: Send + 'static>(work: F) -> JoinHandle<T> {
    match Builder::new().spawn(work) {
        Ok(handle) => handle,
        Err(error) => panic!("cannot spawn a thread: {error}"),
    }
}

/// Sets a thread up before it starts.
#[derive(Default)]
#[must_use]
pub struct Builder(Option<Options>);

impl Builder {
    /// The defaults.
    #[inline]
    pub fn new() -> Self {
        Self(None)
    }

    /// Names the thread, for reports.
    pub fn name(mut self, name: String) -> Self {
        self.0.get_or_insert_default().name = Some(name);
        self
    }

    /// Limits its stack, which costs only what it uses.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.0.get_or_insert_default().stack_limit = Some(bytes);
        self
    }

    /// Binds it to a core, and keeps its stack resident.
    pub fn core(mut self, core: usize) -> Self {
        self.0.get_or_insert_default().core = Some(core);
        self
    }

    /// Starts the thread.
    #[inline]
    #[track_caller]
    pub fn spawn<F: FnOnce() -> T + Send + 'static, T: Send + 'static>(
        self,
        work: F,
    ) -> Result<JoinHandle<T>, SpawnError> {
        // SAFETY: neither the closure nor its result borrows anything.
        Ok(JoinHandle(unsafe { Unstarted::new(self.0, work) }?.start()))
    }
}

/// The right to a thread's result. Dropping it lets the thread run on.
pub struct JoinHandle<T>(Task<T>);

impl<T> JoinHandle<T> {
    /// Parks until the thread has ended.
    #[inline]
    #[track_caller]
    pub fn join(self) -> Result<T, JoinError> {
        self.0.join().map_err(|failure| match failure {
            Failure::Panicked(payload) => JoinError::Panicked(payload),
            Failure::Stopped(cause) => JoinError::Stopped(cause),
        })
    }

    /// The thread.
    pub fn thread(&self) -> &Thread {
        self.0.thread()
    }

    /// Whether [`Self::join`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

/// Why a thread has no result.
pub enum JoinError {
    /// It panicked, with this payload.
    Panicked(Box<dyn Any + Send>),
    /// It was stopped without unwinding.
    Stopped(StopCause),
}

impl JoinError {
    /// The panic's message.
    pub fn panic_message(&self) -> Option<&str> {
        let Self::Panicked(payload) = self else { return None };
        payload.downcast_ref::<String>().map(String::as_str)
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Panicked(_) => write!(f, "the thread panicked: {}", self.panic_message().unwrap_or("(no message)")),
            Self::Stopped(cause) => write!(f, "the thread {cause}"),
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for JoinError {}
