//! Choosing which stacks to freeze, and when.
//!
//! The core that thaws a stack *keeps* it: the stack is on that core's lists until it is frozen again, wherever its
//! thread runs. So mounts touch no list. The keeper sweeps its resident list to find stacks that have grown old, and
//! takes from its front when over budget. It hides a batch, begins one epoch for it, and copies when that has passed.

use core::cell::{RefCell, RefMut};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::pages::{Pages, Supplies};
use super::queue::Queue;
use super::residency::{Flag, Tenancy};
use super::{KEPT_PAGES, Stack, slots};
use crate::arch::clock::{self, NEVER};
use crate::arch::{self, KernelStack, PAGE, cpu, per_core, traps};
use crate::memory::frames::{self, Priority};
use crate::memory::tlb;

/// The pages that share one flush.
const BATCH: usize = 256;
/// The stacks that a sweep looks at before it lets threads run.
const LOOKS: usize = 2048;
/// The pause between two steps of a sweep.
const STEP_NANOS: u64 = 100_000;
/// Sweeps come twice in a freeze delay, so the third to find a stack unmounted knows that the delay is over.
const OLD_AGE: u8 = 2;
const MIN_PERIOD_NANOS: u64 = 1_000_000;
/// How long a caller that wants the memory now waits for other cores to flush.
pub(super) const FLUSH_PATIENCE_NANOS: u64 = 200_000;

/// The pages that a core keeps resident, unless the budget is set or thaws recur.
const BASE_BUDGET: usize = 2 * BATCH;
/// A budget grows only while this share of RAM is free, and all budgets together to at most this share.
const GROWTH_SHARE: usize = 4;
/// The time of a freeze is kept in units of 2^26 ns, 67 ms.
const STAMP_SHIFT: u32 = 26;
/// A thaw within this many units of the freeze shows that the freeze was a mistake.
const RECENT: u8 = 6;
/// One in so many stacks at the front is spared, so that a ring just over budget does not miss at every hop.
const SPARED: u32 = 8;

/// The settings.
pub struct Policy {
    /// How long a stack lies unmounted before it is frozen.
    pub delay_nanos: AtomicU64,
    /// The pages that all cores together keep resident; zero to let it adapt.
    pub budget_pages: AtomicUsize,
}

pub static POLICY: Policy = Policy { delay_nanos: AtomicU64::new(100_000_000), budget_pages: AtomicUsize::new(0) };

/// One core's stacks.
pub(super) struct Keeper {
    resident: Queue,
    hidden: Queue,
    hidden_pages: usize,
    /// Covers `hidden` and the retired page tables, unless it is zero.
    epoch: u64,
    pub supplies: Supplies,
    /// What recurring thaws have added to the base budget.
    earned_budget: usize,
    random: u32,
    /// Whether the core's timer brings it back to [`tend`].
    watched: bool,
    next_sweep: u64,
    /// The stacks that this sweep has yet to see.
    unswept: usize,
}

/// What other cores may read of a keeper.
#[derive(Default)]
pub(super) struct Ledger {
    /// The pages of the stacks on its lists.
    pub(super) pages: AtomicUsize,
    pub(super) freezes: AtomicUsize,
    pub(super) thaws: AtomicUsize,
    /// Another core wants its stacks frozen now.
    pub(super) reclaim: AtomicBool,
}

per_core! {
    static KEEPERS: RefCell<Keeper> = RefCell::new(Keeper {
        resident: Queue::EMPTY,
        hidden: Queue::EMPTY,
        hidden_pages: 0,
        epoch: 0,
        supplies: Supplies::new(),
        earned_budget: 0,
        random: 0,
        watched: false,
        next_sweep: 0,
        unswept: 0,
    });
}
per_core! {
    // SAFETY: every field is an integer.
    pub(super) static LEDGERS: Ledger = unsafe { core::mem::zeroed() };
}

fn stamp() -> u8 {
    (clock::now() >> STAMP_SHIFT) as u8
}

fn count_up(counter: &AtomicUsize, by: usize) {
    counter.store(counter.load(Relaxed) + by, Relaxed);
}

/// Counts a page that a resident stack has gained.
pub(super) fn count_growth(stack: &Stack) {
    LEDGERS.of(stack.keeper.load(Relaxed).into()).pages.fetch_add(1, Relaxed);
}

impl Keeper {
    #[inline]
    pub(super) fn get(kernel: &KernelStack) -> RefMut<'_, Self> {
        KEEPERS.get(kernel).borrow_mut()
    }

    /// Thaws a frozen stack, and keeps it.
    #[inline]
    pub(super) fn thaw(&mut self, stack: &'static Stack, pages: &mut Pages, priority: Priority) -> Option<()> {
        let ledger = LEDGERS.of(arch::core_id());
        if pages.thaw(&mut self.supplies, priority)? {
            count_up(&ledger.thaws, 1);
            if pages.lock.raise(Flag::Thawed) && stamp().wrapping_sub(stack.age.load(Relaxed)) <= RECENT {
                self.earned_budget += 2 * pages.count() as usize;
            }
        }
        stack.age.store(0, Relaxed);
        stack.keeper.store(arch::core_id() as u8, Relaxed);
        ledger.pages.fetch_add(pages.count() as usize, Relaxed);
        self.resident.push(stack);
        self.watch();
        Some(())
    }

    fn watch(&mut self) {
        if !core::mem::replace(&mut self.watched, true) {
            cpu::request_checkpoint(traps::TIMER);
        }
    }

    fn budget(&mut self) -> usize {
        let share = frames::total_count() / GROWTH_SHARE;
        let most = if frames::free_count() > share { share / arch::core_count() } else { 0 };
        self.earned_budget = self.earned_budget.min(most);
        match POLICY.budget_pages.load(Relaxed) {
            0 => BASE_BUDGET + self.earned_budget,
            set => set.div_ceil(arch::core_count()),
        }
    }

    fn resident_pages(&self) -> usize {
        LEDGERS.of(arch::core_id()).pages.load(Relaxed).saturating_sub(self.hidden_pages)
    }

    /// Freezes a batch if the core is over budget.
    #[inline]
    pub(super) fn make_room(&mut self, kernel: &KernelStack) {
        if self.hidden.len > 0 {
            self.collect(kernel);
        }
        if self.resident_pages() <= BASE_BUDGET && POLICY.budget_pages.load(Relaxed) == 0 {
            return;
        }
        let budget = self.budget();
        if self.resident_pages() > budget {
            let goal = budget - BATCH.min(budget / 2);
            for _ in 0..self.resident.len.min(LOOKS) {
                if self.resident_pages() <= goal {
                    break;
                }
                // A linear congruential generator, whose top bits are the random ones.
                self.random = self.random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                let spared = self.random < u32::MAX / SPARED;
                self.consider(kernel, |_, _| !spared);
            }
            self.flush(kernel);
        }
    }

    /// Hides the stack at the front if it may be and `wanted` agrees, else sends it to the back.
    #[inline]
    fn consider(&mut self, kernel: &KernelStack, wanted: impl FnOnce(&Stack, Tenancy) -> bool) {
        let Some(stack) = self.resident.pop() else { return };
        let tenancy = stack.residency.tenancy();
        if tenancy.needs_pages() || !wanted(stack, tenancy) {
            return self.resident.push(stack);
        }
        let mut pages = Pages::lock(kernel, stack);
        pages.set_visible(false);
        self.hidden_pages += pages.count() as usize;
        self.hidden.push(stack);
        self.epoch = 0;
    }

    fn awaits_flush(&self) -> bool {
        self.hidden.len + self.supplies.retired.len() > 0
    }

    /// Begins an epoch for whatever lacks one.
    fn flush(&mut self, kernel: &KernelStack) {
        if self.epoch == 0 && self.awaits_flush() {
            self.epoch = tlb::flush_everywhere(kernel);
        }
        self.collect(kernel);
    }

    /// Freezes the hidden stacks if their epoch has passed.
    fn collect(&mut self, kernel: &KernelStack) {
        if self.epoch == 0 || !tlb::has_passed(self.epoch) {
            return;
        }
        (self.epoch, self.hidden_pages) = (0, 0);
        self.supplies.spare.take_all(&mut self.supplies.retired);
        self.shed_spare_tables(kernel, BATCH);
        let (stamp, mut freezes, mut freed) = (stamp(), 0, 0);
        while let Some(stack) = self.hidden.pop() {
            let mut pages = Pages::lock(kernel, stack);
            let count = pages.count() as usize;
            let frozen = pages.lock.may_freeze().filter(|&tenancy| {
                let live = if tenancy == Tenancy::Suspended { stack.live_bytes() } else { 0 };
                pages.freeze(&mut self.supplies, live).is_some()
            });
            let Some(tenancy) = frozen else {
                pages.set_visible(true);
                self.resident.push(stack);
                continue;
            };
            freed += count;
            stack.age.store(stamp, Relaxed);
            match tenancy {
                Tenancy::Suspended => freezes += 1,
                _ => pages.lock.clear_flags(),
            }
            if tenancy == Tenancy::Retired {
                stack.residency.leave(Tenancy::Free);
                slots::recycle_shared(kernel, stack);
            }
        }
        count_up(&LEDGERS.get(kernel).freezes, freezes);
        LEDGERS.get(kernel).pages.fetch_sub(freed, Relaxed);
    }

    fn shed_spare_tables(&mut self, kernel: &KernelStack, keep: usize) {
        while self.supplies.spare.len() > keep
            && let Some(table) = self.supplies.spare.pop()
        {
            // SAFETY: an epoch has passed since it was unhooked.
            unsafe { frames::free(kernel, table) };
        }
    }

    /// Does one step of a sweep, and says when the next is due.
    pub(super) fn sweep(&mut self, kernel: &KernelStack, now: u64) -> u64 {
        self.collect(kernel);
        let a_period_on = now.saturating_add((POLICY.delay_nanos.load(Relaxed) / 2).max(MIN_PERIOD_NANOS));
        self.next_sweep = self.next_sweep.min(a_period_on);
        if self.unswept == 0 && now < self.next_sweep {
            return self.next_visit(kernel, now);
        }
        if self.unswept == 0 {
            self.unswept = self.resident.len;
            self.shed_spare_tables(kernel, self.supplies.spare.len() / 2);
            self.next_sweep = a_period_on;
            self.earned_budget -= self.earned_budget.saturating_sub(self.resident_pages()).div_ceil(SPARED as usize);
        }
        let enough = self.hidden_pages + BATCH;
        for _ in 0..LOOKS {
            if self.unswept == 0 || self.hidden_pages >= enough {
                break;
            }
            self.unswept -= 1;
            self.consider(kernel, is_stale);
        }
        self.flush(kernel);
        self.next_visit(kernel, clock::now())
    }

    fn next_visit(&mut self, kernel: &KernelStack, now: u64) -> u64 {
        if self.unswept > 0 {
            return now + STEP_NANOS;
        }
        if self.hidden.len > 0 {
            return now + MIN_PERIOD_NANOS;
        }
        let is_unwired = |stack: &Stack| stack.residency.tenancy() != Tenancy::Wired;
        self.watched = self.awaits_flush() || self.resident.iter().any(is_unwired);
        if self.watched {
            return self.next_sweep;
        }
        self.earned_budget = 0;
        self.shed_spare_tables(kernel, 0);
        NEVER
    }

    pub(super) fn freeze_idle(&mut self, kernel: &KernelStack) {
        (0..self.resident.len).for_each(|_| self.consider(kernel, |_, _| true));
        if self.hidden.len > 0 {
            self.flush(kernel);
        }
        clock::spin_until(clock::now() + FLUSH_PATIENCE_NANOS, || {
            tlb::catch_up(kernel);
            self.collect(kernel);
            self.hidden.len == 0
        });
    }

    /// Works on a request to reclaim, which stands until the flush that it needs has come.
    pub(super) fn give_up_memory(&mut self, kernel: &KernelStack) {
        if self.hidden.len == 0 {
            self.freeze_idle(kernel);
        }
        self.flush(kernel);
        self.shed_spare_tables(kernel, 0);
        frames::empty_cache(kernel);
        if self.hidden.len == 0 {
            LEDGERS.get(kernel).reclaim.store(false, Relaxed);
        }
    }
}

/// Ages a stack, and says whether it is old, or holds many more pages than it uses.
fn is_stale(stack: &Stack, tenancy: Tenancy) -> bool {
    let age = stack.age.load(Relaxed);
    stack.age.store(age.saturating_add(1), Relaxed);
    let live = if tenancy == Tenancy::Suspended { stack.live_bytes() } else { 0 };
    age >= OLD_AGE || (stack.pages.load(Relaxed) as usize).saturating_sub(live / PAGE) > KEPT_PAGES as usize
}
