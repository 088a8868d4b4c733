//! Whose turn it is in a reader-writer lock.
//!
//! Writers queue on a mutex. Its holder closes the lock to new readers and waits for those inside to leave. When it is
//! done, it lets in every reader that has queued meanwhile, and the next writer waits for those too. Readers and
//! writers thus take turns, and neither starve.
//!
//! A reader takes its core's [lane](super::lanes) if it can, and otherwise puts itself on a list under the monitor.
//!
//! Each side watches for a moment before it parks. One parked reader holds up the next writer until it has run, and that
//! writer every later reader, so a park here costs far more than its own switch.

use core::marker::PhantomData;

use slab::Slab;

use super::lanes::{Lane, Lanes};
use super::raw_mutex::{RawMutex, never_released_by};
use crate::arch::linger;
use crate::atomic::const_fn;
use crate::sched::{self, Blocker, Monitor, ThreadId, Wait, WaitError};

/// The queue of readers that wait for the writer to leave.
const READERS: usize = 0;
/// The queue of the one writer that waits for the readers to leave.
const WRITER: usize = 1;

pub struct RawRwLock {
    lanes: Lanes,
    writers: RawMutex,
    state: Monitor<State, 2>,
}

struct State {
    /// The readers that are in no lane. A count would do, but could not name a reader that has been stopped.
    listed: Slab<ThreadId>,
    /// The thread that is writing, or waiting for the readers to leave. While there is one, every lane is closed.
    writer: Option<ThreadId>,
    /// How many readers wait for `writer` to leave.
    queued: usize,
    /// How many readers have been let in and have not yet run.
    admitted: usize,
    /// Changes when a writer lets the queued readers in.
    turn: u64,
    reads_until_lanes: u32,
}

fn is_stuck(holder: ThreadId) -> bool {
    holder == sched::current_id() || sched::stopped(holder).is_some()
}

impl RawRwLock {
    const_fn! {
        pub fn new(reads_until_lanes: u32) -> Self {
            let state = State { listed: Slab::new(), writer: None, queued: 0, admitted: 0, turn: 0, reads_until_lanes };
            Self { lanes: Lanes::new(), writers: RawMutex::new(false), state: Monitor::new(state) }
        }
    }

    #[inline]
    pub fn try_read(&self) -> Option<ReadTurn<'_>> {
        let place = self.take_lane().or_else(|| {
            let mut state = self.state.lock();
            state.writer.is_none().then(|| self.enter(&mut state))
        });
        place.map(|place| ReadTurn { lock: self, place, on_this_thread: PhantomData })
    }

    #[inline(always)]
    #[track_caller]
    pub fn read(&self, wait: Wait) -> Result<ReadTurn<'_>, WaitError> {
        wait.check_interrupt()?;
        let place = match self.take_lane() {
            Some(place) => place,
            None => self.read_slowly(wait)?,
        };
        Ok(ReadTurn { lock: self, place, on_this_thread: PhantomData })
    }

    #[inline(always)]
    fn take_lane(&self) -> Option<Place<'_>> {
        let me = sched::current_id();
        self.lanes.nearest().filter(|lane| lane.try_enter(me)).map(|lane| Place::Lane(lane, me))
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn read_slowly(&self, wait: Wait) -> Result<Place<'_>, WaitError> {
        linger(|| self.writers.holder().is_none());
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

    #[inline(always)]
    fn enter(&self, state: &mut State) -> Place<'_> {
        let me = sched::current_id();
        if let Some(lane) = self.lanes.nearest().filter(|lane| state.writer.is_none() && lane.try_reopen(me)) {
            return Place::Lane(lane, me);
        }
        if state.reads_until_lanes == 1 {
            self.lanes.build();
        }
        state.reads_until_lanes = state.reads_until_lanes.saturating_sub(1);
        Place::Listed(state.listed.insert(me))
    }

    #[cold]
    #[inline(never)]
    fn leave_slowly(&self, place: Place) {
        let mut state = self.state.lock();
        match place {
            Place::Lane(lane, _) => lane.leave_closed(),
            Place::Listed(key) => _ = state.listed.remove(key),
        }
        if state.has_waiters(WRITER) && !self.has_readers(&state) {
            state.wake_one(WRITER);
        }
    }

    pub fn try_write(&self) -> Option<WriteTurn<'_>> {
        let turn = self.writers.try_lock().then(|| WriteTurn(self, PhantomData))?;
        let mut state = self.state.lock();
        self.lanes.close();
        let is_free = !self.has_readers(&state);
        state.writer = is_free.then(sched::current_id);
        drop(state);
        is_free.then_some(turn)
    }

    #[inline(always)]
    #[track_caller]
    pub fn write(&self, wait: Wait) -> Result<WriteTurn<'_>, WaitError> {
        self.writers.lock_within(wait)?;
        // Made before the wait, so that leaving early lets the queued readers in.
        let turn = WriteTurn(self, PhantomData);
        let mut state = self.state.lock();
        state.writer = Some(sched::current_id());
        self.lanes.close();
        let has_readers = self.has_readers(&state);
        drop(state);
        if has_readers {
            self.wait_for_readers(wait)?;
        }
        Ok(turn)
    }

    #[cold]
    #[track_caller]
    fn wait_for_readers(&self, wait: Wait) -> Result<(), WaitError> {
        linger(|| self.lanes.readers().next().is_none());
        let mut state = self.state.lock();
        while self.has_readers(&state) {
            let stuck = self.readers(&state).find(|&reader| is_stuck(reader));
            if let Some(reader) = stuck {
                drop(state);
                never_released_by(reader);
            }
            state.wait_unless(WRITER, wait, self, |state| self.readers(state).any(is_stuck))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn has_readers(&self, state: &State) -> bool {
        !state.listed.is_empty() || state.admitted > 0 || self.lanes.readers().next().is_some()
    }

    fn readers(&self, state: &State) -> impl Iterator<Item = ThreadId> {
        self.lanes.readers().chain(state.listed.iter().map(|(_, &reader)| reader))
    }
}

impl Blocker for RawRwLock {
    fn holders(&self, waiter: ThreadId, each: &mut dyn FnMut(ThreadId)) {
        let state = self.state.lock();
        match state.writer {
            Some(writer) if writer == waiter => self.readers(&state).for_each(each),
            writer => writer.into_iter().for_each(each),
        }
    }
}

/// Where a reader is recorded.
#[derive(Clone, Copy)]
enum Place<'a> {
    Lane(&'a Lane, ThreadId),
    Listed(usize),
}

/// Proof that nobody is writing.
pub struct ReadTurn<'a> {
    lock: &'a RawRwLock,
    place: Place<'a>,
    on_this_thread: PhantomData<*const ()>,
}

impl Drop for ReadTurn<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !matches!(self.place, Place::Lane(lane, me) if lane.try_leave(me)) {
            self.lock.leave_slowly(self.place);
        }
    }
}

/// Proof that nobody else is reading or writing. It holds the writers' mutex.
pub struct WriteTurn<'a>(&'a RawRwLock, PhantomData<*const ()>);

impl Drop for WriteTurn<'_> {
    #[inline]
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.writer = None;
        if state.queued > 0 {
            state.turn += 1;
            state.admitted += core::mem::take(&mut state.queued);
            state.wake_all(READERS);
        }
        drop(state);
        self.0.writers.unlock();
    }
}
