//! Whose turn it is in a reader-writer lock.
//!
//! Writers queue on a mutex. Its holder closes the lock to new readers and waits for those inside to leave. When it is
//! done, it lets in every reader that has queued meanwhile, and the next writer waits for those too. Readers and
//! writers thus take turns, and neither starve.

use core::marker::PhantomData;

use slab::Slab;

use super::raw_mutex::never_released_by;
use super::{Mutex, MutexGuard, WaitError};
use crate::sched::{self, Blocker, Monitor, ThreadId, Wait};

/// The queue of readers that wait for the writer to leave.
const READERS: usize = 0;
/// The queue of the one writer that waits for the readers to leave.
const WRITER: usize = 1;

pub(super) struct RawRwLock {
    writers: Mutex<()>,
    state: Monitor<State, 2>,
}

struct State {
    /// Who is reading. A count would do, but could not name a reader that has been stopped.
    readers: Slab<ThreadId>,
    /// The thread that is writing, or waiting for the readers to leave.
    writer: Option<ThreadId>,
    /// How many readers wait for `writer` to leave.
    queued: usize,
    /// How many readers have been let in and have not yet run.
    admitted: usize,
    /// How many writers have left. A queued reader has been let in once this changes.
    turn: u64,
}

impl State {
    #[inline]
    fn has_readers(&self) -> bool {
        !self.readers.is_empty() || self.admitted > 0
    }

    /// A reader that will not leave while the current thread waits.
    fn stuck_reader(&self) -> Option<ThreadId> {
        self.readers.iter().map(|(_, &reader)| reader).find(|&reader| is_stuck(reader))
    }
}

fn is_stuck(holder: ThreadId) -> bool {
    holder == sched::current_id() || sched::stopped(holder).is_some()
}

impl RawRwLock {
    pub const fn new() -> Self {
        let state = State { readers: Slab::new(), writer: None, queued: 0, admitted: 0, turn: 0 };
        Self { writers: Mutex::new(()), state: Monitor::new(state) }
    }

    #[inline]
    pub fn try_read(&self) -> Option<ReadTurn<'_>> {
        let mut state = self.state.lock();
        state.writer.is_none().then(|| self.enter(&mut state))
    }

    #[track_caller]
    pub fn read(&self, wait: Wait) -> Result<ReadTurn<'_>, WaitError> {
        wait.check_interrupt()?;
        let mut state = self.state.lock();
        if let Some(writer) = state.writer {
            let turn = state.turn;
            state.queued += 1;
            let outcome =
                if is_stuck(writer) { Ok(()) } else { state.wait_unless(READERS, wait, self, |_| is_stuck(writer)) };
            if state.turn == turn {
                state.queued -= 1;
                drop(state);
                outcome?;
                never_released_by(writer);
            }
            state.admitted -= 1;
        }
        Ok(self.enter(&mut state))
    }

    pub fn try_write(&self) -> Option<WriteTurn<'_>> {
        let first = self.writers.try_lock()?;
        let mut state = self.state.lock();
        if state.has_readers() {
            return None;
        }
        state.writer = Some(sched::current_id());
        Some(WriteTurn { lock: self, _first: first })
    }

    #[inline]
    #[track_caller]
    pub fn write(&self, wait: Wait) -> Result<WriteTurn<'_>, WaitError> {
        // Made before the wait, so that leaving early lets the queued readers in.
        let turn = WriteTurn { lock: self, _first: self.writers.lock_within(wait)? };
        let mut state = self.state.lock();
        state.writer = Some(sched::current_id());
        while state.has_readers() {
            if let Some(reader) = state.stuck_reader() {
                drop(state);
                never_released_by(reader);
            }
            state.wait_unless(WRITER, wait, self, |state| state.stuck_reader().is_some())?;
        }
        Ok(turn)
    }

    #[inline(always)]
    fn enter(&self, state: &mut State) -> ReadTurn<'_> {
        ReadTurn { lock: self, key: state.readers.insert(sched::current_id()), on_this_thread: PhantomData }
    }
}

impl Blocker for RawRwLock {
    fn holders(&self, waiter: ThreadId, each: &mut dyn FnMut(ThreadId)) {
        let state = self.state.lock();
        match state.writer {
            Some(writer) if writer == waiter => state.readers.iter().for_each(|(_, &reader)| each(reader)),
            writer => writer.into_iter().for_each(each),
        }
    }
}

/// Proof that nobody is writing.
pub(super) struct ReadTurn<'a> {
    lock: &'a RawRwLock,
    key: usize,
    on_this_thread: PhantomData<*const ()>,
}

impl Drop for ReadTurn<'_> {
    #[inline]
    fn drop(&mut self) {
        let mut state = self.lock.state.lock();
        state.readers.remove(self.key);
        if !state.has_readers() {
            state.wake_one(WRITER);
        }
    }
}

/// Proof that nobody else is reading or writing.
pub(super) struct WriteTurn<'a> {
    lock: &'a RawRwLock,
    _first: MutexGuard<'a, ()>,
}

impl Drop for WriteTurn<'_> {
    #[inline]
    fn drop(&mut self) {
        let mut state = self.lock.state.lock();
        state.writer = None;
        state.turn += 1;
        state.admitted += core::mem::take(&mut state.queued);
        state.wake_all(READERS);
    }
}
