//! Looking at other threads while they run.

use core::mem::ManuallyDrop;
use core::sync::atomic::Ordering::Relaxed;

use super::block::{Block, Runnable};
use super::carrier::Carrier;
use super::handle::{Thread, ThreadState};
use super::note::{self, Note};
use super::wait::{ParkReason, REASON};
use super::{sample, timer};
use crate::arch::backtrace::Backtrace;
use crate::arch::{PAGE, Section, cpu};

const BLOCKS_PER_SLAB: usize = PAGE / size_of::<Block>();
/// How often to look for the stack of a thread that keeps being mounted and unmounted.
const ATTEMPTS: usize = 4;

/// The threads that have not ended. Each that lives throughout comes once; one that starts or ends meanwhile may come.
pub fn threads() -> impl Iterator<Item = Thread> {
    matching(|_| true)
}

/// Those of [`threads`] that are parked for this reason, at far less cost for each of the others.
pub fn parked_for(reason: ParkReason) -> impl Iterator<Item = Thread> {
    matching(move |block| block.state.get().is_parked() && block.reason.load(Relaxed) & REASON == reason as u8)
}

/// `wanted` is shown free blocks too.
fn matching(wanted: impl Fn(&Block) -> bool + Copy + 'static) -> impl Iterator<Item = Thread> {
    let mut from = 0;
    let next_slab = move || {
        let (end, found) = Section::enter().on_kernel_stack(move |kernel| {
            let mut found = heapless::Vec::<_, BLOCKS_PER_SLAB>::new();
            let end = Block::visit_slab(kernel, from, |block| {
                if wanted(block) && block.state.add_reference_if_live() {
                    // SAFETY: that is its reference.
                    found.extend([unsafe { Thread::from_raw(block.into()) }]);
                }
            });
            (end, found)
        });
        from = end?;
        Some(found)
    };
    core::iter::from_fn(next_slab).flatten()
}

/// A thread at one moment.
pub struct Sighting {
    pub state: ThreadState,
    /// The core that it is mounted on.
    pub carrier: Option<usize>,
    /// When it parked, if it is parked.
    pub since: Option<u64>,
    /// Whether it is parked with a time-out.
    pub is_timed: bool,
    pub is_frozen: bool,
    /// Empty if it has not run yet, or would not keep still.
    pub calls: Backtrace,
}

impl Thread {
    /// What it is doing, and where. That neither stops nor thaws it. `None` if it has ended.
    pub(crate) fn sight(&self) -> Option<Sighting> {
        let block = self.block();
        let mut attempts = 1..ATTEMPTS;
        loop {
            let (state, since) = (self.state(), block.errand.parked_at());
            let carrier = cpu::threads().position(|mounted| mounted == self.address());
            let calls = match (carrier, block.stack()) {
                (Some(core), _) => sample::calls_of(self.id(), core),
                (None, Some(stack)) => Section::enter().on_kernel_stack(move |kernel| stack.calls(kernel)),
                (None, None) => Some(Backtrace::default()),
            };
            let is_parked = matches!(state, ThreadState::Parked(_));
            let (is_timed, again) = (is_parked && timer::is_set(block), self.state());
            // Its stack may be another's by now.
            if block.state.get().is_done() {
                return None;
            }
            let calls = calls.filter(|_| again == state && (state == ThreadState::Running) == carrier.is_some());
            if calls.is_some() || attempts.next().is_none() {
                let mut calls = calls.unwrap_or_default();
                if !is_parked {
                    calls.trim_checkpoint();
                }
                let is_frozen = block.stack().is_some_and(|stack| stack.is_frozen());
                return Some(Sighting {
                    state,
                    carrier,
                    since: is_parked.then_some(since),
                    is_timed,
                    is_frozen,
                    calls,
                });
            }
        }
    }

    /// Tells it from every other thread that has a handle.
    pub(crate) fn address(&self) -> usize {
        core::ptr::from_ref(self.block()).addr()
    }

    /// The [address](Self::address) of the thread that is joining it.
    pub(crate) fn joiner(&self) -> Option<usize> {
        let state = self.block().state.get();
        (state.has_joiner() && !state.is_done()).then(|| self.block().joiner.load(Relaxed).addr())
    }

    /// Whether there is no other handle to it, so that nobody else can unpark or interrupt it.
    pub(crate) fn is_sole_handle(&self) -> bool {
        let state = self.block().state.get();
        state.references() == 2 && !state.is_done()
    }

    /// Whether its last wait was for a lock, a join or a scope.
    pub(crate) fn may_wait_for_threads(&self) -> bool {
        let reason = ParkReason::from_byte(self.block().reason.load(Relaxed));
        matches!(reason, ParkReason::Lock | ParkReason::Join | ParkReason::Scope)
    }

    /// Keeps it from running, if it is parked with no time-out.
    pub(crate) fn hold<'a>(&'a self, section: &'a Section) -> Option<Held<'a>> {
        let block = self.block();
        block.state.try_hold().then(|| Held { block, section }).filter(|_| !timer::is_set(block))
    }
}

/// A parked thread that cannot run until this is dropped. A wake-up that comes meanwhile is not lost.
pub struct Held<'a> {
    block: &'a Block,
    section: &'a Section,
}

impl Held<'_> {
    pub fn reason(&self) -> ParkReason {
        ParkReason::from_byte(self.block.reason.load(Relaxed))
    }

    /// Whether it is in a monitor's queue, where it can be woken without a handle.
    pub fn is_queued(&self) -> bool {
        // SAFETY: the block is alive, and a waker may be changing the word.
        unsafe { crate::arch::read_racily(self.block.waiter.link_address()) != 0 }
    }

    pub fn note(&self) -> Option<Note<'_>> {
        // SAFETY: it is held.
        unsafe { note::read(self.block) }
    }

    /// Lets go, and says whether the thread is still parked.
    pub fn release(self) -> bool {
        ManuallyDrop::new(self).park_again()
    }

    fn park_again(&mut self) -> bool {
        let is_parked = self.block.state.try_park();
        if !is_parked {
            // SAFETY: `try_hold` claimed it, and this is called once.
            Carrier::get(self.section).run_later(unsafe { Runnable::new(self.block.into()) });
        }
        is_parked
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.park_again();
    }
}
