//! A set of threads that can be cancelled together and waited for: what every scope and executor is made of.
//!
//! Groups and threads form a tree. A group has members, and a thread owns the groups of the scopes that it is inside.
//! Cancellation runs down that tree, and locks are taken in that order. Nobody escapes it by arriving late: a thread
//! joins a group under the group's lock, and an owner looks at its own flag after it has listed a new group.
//!
//! Each change is one kernel section, so that an overflow cannot stop a thread half-way through it. Cancelling neither
//! allocates nor recurses, since it also runs for a thread that was stopped for want of memory.

#![allow(unsafe_code)]

use core::mem::ManuallyDrop;
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::context::Context;
use super::{JoinHandle, Thread, Unstarted};
use crate::arch::{Section, SpinLock};
use crate::memory::ring::{self, Links, Ring};
use crate::sched::{Blocker, Monitor, ParkReason, ThreadId, Wait, WaitError};
use crate::sync::{Arc, certain};

/// The queue of threads that wait for the members to end.
const EMPTIED: usize = 0;

/// Why a group was cancelled. The first cause stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// Its user or its policy decided so.
    Decision = 1,
    Deadline,
    /// Its owner was interrupted, cancelled or stopped.
    Owner,
}

pub(crate) struct Group {
    /// The thread that the members may borrow from.
    owner: Option<Thread>,
    /// The group that the owner opened before this one.
    outer: Option<Arc<Group>>,
    /// Zero, or the [`Cause`]. It is set with `state` locked.
    cause: AtomicU8,
    state: Monitor<State>,
}

struct State {
    members: Ring<Member>,
    has_stopped_member: bool,
    /// Its link in a [`Cancellation`].
    next_to_cancel: Option<Arc<Group>>,
}

/// A thread's place in the tree.
pub(super) struct Member {
    /// Guarded by the group's lock.
    links: Links<Member>,
    /// Set while it is linked. The handle is not counted: a thread leaves before it ends, or else is kept for good.
    of: SpinLock<Option<(Arc<Group>, ManuallyDrop<Thread>)>>,
    /// The innermost group that it owns.
    owned: SpinLock<Option<Arc<Group>>>,
}

// SAFETY: each field's guard is named above.
unsafe impl Send for Member {}
// SAFETY: as above.
unsafe impl Sync for Member {}

impl ring::Member for Member {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

impl Group {
    /// Makes a group whose members borrow nothing.
    pub fn detached() -> Arc<Self> {
        Self::new(None, None)
    }

    /// Makes a group that the current thread owns until it calls [`Self::close`].
    pub(super) fn open() -> Arc<Self> {
        Context::with(|context| {
            let outer = context.member.owned.lock().clone();
            let group = Self::new(Some(super::current()), outer);
            *context.member.owned.lock() = Some(group.clone());
            if Thread::with_current(Thread::is_cancelled) {
                group.cancel(Cause::Owner);
            }
            group
        })
    }

    /// Returns whether any member was stopped.
    #[inline(always)]
    pub(super) fn close(&self) -> bool {
        Context::with(|context| *context.member.owned.lock() = self.outer.clone());
        self.state.lock().has_stopped_member
    }

    #[inline(always)]
    fn new(owner: Option<Thread>, outer: Option<Arc<Self>>) -> Arc<Self> {
        let state = State { members: Ring::new(), has_stopped_member: false, next_to_cancel: None };
        Arc::new(Self { owner, outer, cause: AtomicU8::new(0), state: Monitor::new(state) })
    }

    /// Starts a thread as a member. If the group has been cancelled, so is the thread.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn start<T>(self: &Arc<Self>, mut unstarted: Unstarted<T>) -> JoinHandle<T> {
        unstarted.inherit_locals();
        let (thread, member) = (unstarted.thread(), &Context::made_for(unstarted.thread()).member);
        let _section = Section::enter();
        // SAFETY: the copy is never dropped, and `leave` removes it while the thread still has its own reference.
        *member.of.lock() = Some((self.clone(), ManuallyDrop::new(unsafe { ptr::read(thread) })));
        let mut state = self.state.lock_patiently();
        // SAFETY: a thread starts once, so it is in no ring, and `leave` removes it before it is freed.
        unsafe { state.members.push_back(member.into()) };
        if self.cancelled().is_some() {
            thread.cancel();
        }
        drop(state);
        unstarted.start()
    }

    #[inline(always)]
    pub fn cancelled(&self) -> Option<Cause> {
        let index = self.cause.load(Acquire).checked_sub(Cause::Decision as u8)?;
        Some([Cause::Decision, Cause::Deadline, Cause::Owner][usize::from(index)])
    }

    /// Cancels every member, present and future, and all that is below them.
    pub fn cancel(self: &Arc<Self>, cause: Cause) {
        Cancellation::run(|cancellation| cancellation.add(self, cause));
    }

    /// Parks until every member has ended or been stopped.
    #[track_caller]
    pub fn wait(&self, wait: Wait) -> Result<(), WaitError> {
        let mut state = self.state.lock();
        while state.members.first().is_some() {
            state.wait_behind(EMPTIED, wait, self)?;
        }
        Ok(())
    }

    #[track_caller]
    pub fn wait_uninterruptibly(&self) {
        certain(self.wait(Wait::new(ParkReason::Scope).uninterruptible()));
    }

    /// Takes the current thread out of this group, if it is a member.
    pub fn resign(self: &Arc<Self>) {
        Context::if_any(|Context { member, .. }| {
            if member.of.lock().as_ref().is_some_and(|(group, _)| Arc::ptr_eq(group, self)) {
                member.leave();
            }
        });
    }
}

impl Blocker for Group {
    /// Only the members that wait for a thread in their turn, since no other is part of a deadlock.
    fn holders(&self, _waiter: ThreadId, each: &mut dyn FnMut(ThreadId)) {
        for member in self.state.lock().members.iter() {
            // SAFETY: it cannot leave while the group is locked.
            let of = unsafe { member.as_ref() }.of.lock();
            of.iter().filter(|(_, thread)| thread.may_wait_for_threads()).for_each(|(_, thread)| each(thread.id()));
        }
    }
}

/// The tree, for a dump.
impl Group {
    /// The group that `thread` is a member of.
    pub fn of(thread: &Thread) -> Option<Arc<Self>> {
        Context::of(thread)?.member.of.lock().as_ref().map(|(group, _)| group.clone())
    }

    /// The groups that `thread` owns, innermost first.
    pub fn owned_by(thread: &Thread) -> impl Iterator<Item = Arc<Self>> + use<> {
        let innermost = Context::of(thread).and_then(|context| context.member.owned.lock().clone());
        core::iter::successors(innermost, |group| group.outer.clone())
    }

    pub fn owner(&self) -> Option<&Thread> {
        self.owner.as_ref()
    }

    pub fn parent(&self) -> Option<Arc<Self>> {
        self.outer.clone().or_else(|| Self::of(self.owner()?))
    }
}

impl Member {
    pub const fn new() -> Self {
        Self { links: Links::new(), of: SpinLock::new(None), owned: SpinLock::new(None) }
    }

    /// The thread is done with all that it borrowed.
    #[inline(always)]
    pub fn leave(&self) {
        let _section = Section::enter();
        let Some((group, _)) = self.of.lock().take() else { return };
        let mut state = group.state.lock_patiently();
        // SAFETY: `Group::start` put it in this ring.
        unsafe { state.members.remove(self.into()) };
        if state.members.first().is_none() {
            state.wake_all(EMPTIED);
        }
    }

    /// The thread has been stopped. What it borrowed may be half-changed, so its scope is given up.
    pub fn leave_stopped(&self) {
        Cancellation::run(|cancellation| {
            cancellation.add_owned_by(self);
            let group = self.of.lock().as_ref().map(|(group, _)| group.clone());
            if let Some(Group { owner: Some(owner), state, .. }) = group.as_deref() {
                state.lock().has_stopped_member = true;
                cancellation.add_thread(owner);
            }
        });
        self.leave();
    }
}

/// Cancels `thread` and all that is below it.
pub(crate) fn cancel_tree(thread: &Thread) {
    Cancellation::run(|cancellation| cancellation.add_thread(thread));
}

/// The groups that have been marked as cancelled, and whose members have yet to be.
struct Cancellation(Option<Arc<Group>>);

impl Cancellation {
    fn run(begin: impl FnOnce(&mut Self)) {
        let (_section, mut this) = (Section::enter(), Self(None));
        begin(&mut this);
        while let Some(group) = this.0.take() {
            let mut state = group.state.lock();
            this.0 = state.next_to_cancel.take();
            for member in state.members.iter() {
                // SAFETY: it cannot leave while the group is locked.
                let of = unsafe { NonNull::as_ref(&member) }.of.lock();
                of.iter().for_each(|(_, thread)| this.add_thread(thread));
            }
        }
    }

    fn add(&mut self, group: &Arc<Group>, cause: Cause) {
        let mut state = group.state.lock();
        if group.cancelled().is_none() {
            group.cause.store(cause as u8, Release);
            state.next_to_cancel = self.0.replace(group.clone());
        }
    }

    fn add_thread(&mut self, thread: &Thread) {
        thread.cancel();
        Context::of(thread).into_iter().for_each(|context| self.add_owned_by(&context.member));
    }

    fn add_owned_by(&mut self, member: &Member) {
        let innermost = member.owned.lock().clone();
        for group in core::iter::successors(innermost.as_ref(), |group| group.outer.as_ref()) {
            self.add(group, Cause::Owner);
        }
    }
}
