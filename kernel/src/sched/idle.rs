//! Making sure that runnable threads and halted carriers do not coexist, with few interrupts.
//!
//! A carrier with nothing to run *searches* the others' queues, then *sleeps*. Whoever queues a thread wakes a sleeper
//! only if nobody is searching. That is safe because each side writes, fences and then reads what the other writes: the
//! last searcher to stop looks at the queues once more.
//!
//! One lone queued thread is usually a hand-off that its own carrier is about to take, and waking a core for each would
//! cost an interrupt for each. So a carrier that has seen hand-offs sleeps as the *watcher*, with an alarm, and while
//! there is one, lone threads wake nobody.

use crate::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*, const_fn, fence_after_rmw};

/// How much a queue holds.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Backlog {
    Empty,
    Lone,
    Surplus,
}

impl Backlog {
    #[inline(always)]
    pub fn of(threads: usize) -> Self {
        match threads {
            0 => Self::Empty,
            1 => Self::Lone,
            _ => Self::Surplus,
        }
    }
}

/// The carriers that have nothing to run.
pub struct Idle {
    /// Includes those that were told to wake and have not yet.
    searching: AtomicUsize,
    /// One bit for each core.
    sleeping: AtomicU64,
    watching: AtomicBool,
}

impl Idle {
    const_fn! {
        pub fn new() -> Self {
            Self { searching: AtomicUsize::new(0), sleeping: AtomicU64::new(0), watching: AtomicBool::new(false) }
        }
    }

    /// Whether a queue with this backlog calls for waking a carrier. The caller has fenced since it queued.
    #[inline(always)]
    pub fn wants_waking(&self, backlog: impl FnOnce() -> Backlog) -> bool {
        self.sleeping.load(Relaxed) != 0
            && self.searching.load(Relaxed) == 0
            && backlog() > if self.watching.load(Relaxed) { Backlog::Lone } else { Backlog::Empty }
    }

    /// Makes a sleeper a searcher, unless there is one. The caller must interrupt the core that is returned.
    pub fn claim_sleeper(&self) -> Option<usize> {
        while self.sleeping.load(Relaxed) != 0 && self.searching.compare_exchange(0, 1, SeqCst, Relaxed).is_ok() {
            let without_lowest = |cores: u64| cores.checked_sub(1).map(|below| cores & below);
            if let Ok(cores) = self.sleeping.fetch_update(SeqCst, Relaxed, without_lowest) {
                return Some(cores.trailing_zeros() as usize);
            }
            // Someone may have relied on the searcher that did not come about, so look again.
            self.searching.fetch_sub(1, SeqCst);
            fence_after_rmw();
        }
        None
    }

    /// The number of sleepers.
    pub fn sleepers(&self) -> usize {
        self.sleeping.load(Relaxed).count_ones() as usize
    }

    pub fn start_search(&self) {
        self.searching.fetch_add(1, SeqCst);
    }

    /// Ends a search that found work. The caller must then ask [`Self::wants_waking`] about all the queues.
    pub fn end_search(&self) {
        self.searching.fetch_sub(1, SeqCst);
        fence_after_rmw();
    }

    /// Turns a searcher into a sleeper, calls `halt` unless `survey` shows work, and turns it back. `halt` is told
    /// whether this is the watcher, which must wake by itself before long.
    pub fn sleep(&self, core: usize, saw_hand_offs: bool, survey: impl FnOnce() -> Backlog, halt: impl FnOnce(bool)) {
        let try_to_watch = || !self.watching.swap(true, SeqCst);
        let mut watching = saw_hand_offs && try_to_watch();
        self.sleeping.fetch_or(1 << core, SeqCst);
        self.end_search();
        let backlog = survey();
        if backlog != Backlog::Surplus {
            watching = watching || backlog == Backlog::Lone && try_to_watch();
            halt(watching);
        }
        if self.sleeping.fetch_and(!(1 << core), SeqCst) & 1 << core != 0 {
            self.start_search();
        }
        if watching {
            self.watching.swap(false, SeqCst);
        }
    }
}
