//! What a carrier does on its own stack: thaw the next thread, or steal one, or halt.

use core::cell::Cell;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::block::Runnable;
use super::carrier::{self, CELLS, Carrier, IDLE, SHARED, dequeued};
use super::idle::Backlog;
use super::switch::{self, Leave};
use super::{checkpoint, events};
use crate::arch::context::{self, Target};
use crate::arch::{self, KernelStack, clock, cpu, per_core};
use crate::memory::{stack, tlb};

/// How long a carrier looks for work before it halts.
const SEARCH_NANOS: u64 = 10_000;
/// How long it leaves the other queues alone between two looks. A lone thread is stolen only if its carrier has mounted
/// nothing for this long, and a producer gets this long to build up a batch.
const PATIENCE_NANOS: u64 = 3_000;
/// The watcher's naps double from the first length to the second, which so bounds the wait of a lone thread.
const NAP_NANOS: (u64, u64) = (100_000, 1_000_000);

per_core! {
    /// When this core last stole.
    static LAST_THEFT: Cell<u64> = Cell::new(0);
}

/// When a lone thread was last stolen. If a host stops the waker's core whenever it interrupts another, every hand-off
/// looks stuck and is stolen; so the robbed carrier naps as the watcher, and the next ones wake nobody.
static LAST_LONE_THEFT: AtomicU64 = AtomicU64::new(0);

/// Makes this core a carrier.
///
/// # Safety
/// Called once on each core, inside its first section, with all else set up.
pub unsafe fn run() -> ! {
    x86_64::instructions::interrupts::enable();
    // SAFETY: nothing on the boot stack, or on the carrier's, is needed again.
    unsafe { context::jump(Target::start(cpu::carrier_stack(), enter_carrier), switch::NOTHING) }
}

context::outermost! {
    /// # Safety
    /// Only a switch leads here.
    pub unsafe fn enter_carrier(received: usize) -> ! {
        carry(received)
    }
}

/// The bottom frame of a carrier's stack. It keeps nothing there, and starts afresh each time.
#[inline(always)]
fn carry(received: usize) -> ! {
    // SAFETY: this is the carrier's stack, and the switch that led here left its section open.
    let kernel = unsafe { KernelStack::assume() };
    // SAFETY: it is that switch's message.
    let to_freeze = unsafe {
        let to_freeze = carrier::freezes_eagerly().then(|| switch::stack_left(received));
        switch::settle_expecting(Leave::Park, received);
        to_freeze.flatten()
    };
    if let Some(stack) = to_freeze {
        stack::freeze_now(&kernel, stack);
    }
    loop {
        let thread = switch::take_picked(&kernel).unwrap_or_else(|| {
            let found = find_work(Carrier::get(&kernel));
            events::found(Carrier::get(&kernel), &found);
            found
        });
        switch::mount(&kernel, thread);
    }
}

/// Whether this core has anything to do but run the current thread: an interrupt to serve, or a thread in any queue.
pub fn is_wanted_elsewhere(section: &arch::Section) -> bool {
    cpu::checkpoint_is_due() || Carrier::get(section).has_work() || survey() == Backlog::Surplus
}

/// Serves interrupts, and picks from this carrier's own queues.
fn look_at_home(carrier: Carrier) -> Option<Runnable> {
    if cpu::checkpoint_is_due() {
        checkpoint::serve(carrier);
    }
    carrier.pick()
}

#[inline(never)]
fn find_work(carrier: Carrier) -> Runnable {
    loop {
        if let Some(thread) = look_at_home(carrier) {
            return thread;
        }
        if carrier.is_retired() {
            tlb::halt(carrier.section);
            continue;
        }
        IDLE.start_search();
        let found = search(carrier);
        IDLE.end_search();
        if IDLE.wants_waking(survey) {
            carrier.wake_sleeper();
        }
        if let Some(thread) = found {
            return thread;
        }
    }
}

/// Searches and sleeps by turns, until it finds a thread or the carrier is retired.
fn search(carrier: Carrier) -> Option<Runnable> {
    let mut nap = NAP_NANOS.0;
    loop {
        let start = clock::now();
        let (give_up, mut saw_hand_offs) = (start + SEARCH_NANOS, start < LAST_LONE_THEFT.load(Relaxed) + NAP_NANOS.0);
        loop {
            let found = look_at_home(carrier);
            if found.is_some() || carrier.is_retired() {
                return found;
            }
            if let Some(thread) = others().find_map(|victim| steal(carrier, victim, &mut saw_hand_offs)) {
                return Some(thread);
            }
            // With every other core asleep, only an interrupt can bring work.
            if IDLE.sleepers() + 1 >= arch::core_count() || clock::now() >= give_up {
                break;
            }
            linger(clock::now());
        }
        IDLE.sleep(arch::core_id(), saw_hand_offs, survey, |watching| {
            if watching {
                carrier.wake_by(clock::now() + nap);
                nap = (2 * nap).min(NAP_NANOS.1);
            }
            tlb::halt(carrier.section);
        });
    }
}

fn linger(since: u64) {
    clock::spin_until(since + PATIENCE_NANOS, cpu::checkpoint_is_due);
}

/// The other carriers, beginning with the next, so that thieves spread out.
fn others() -> impl Iterator<Item = usize> {
    (1..arch::core_count()).map(|step| (arch::core_id() + step) % arch::core_count())
}

/// The most that any queue holds.
fn survey() -> Backlog {
    let fullest = SHARED.iter().map(|carrier| Backlog::of(carrier.queue.count(2))).max();
    fullest.filter(|_| carrier::overflow_len() == 0).unwrap_or(Backlog::Surplus)
}

/// Takes half of a victim's threads, and returns one of them.
fn steal(carrier: Carrier, core: usize, saw_hand_offs: &mut bool) -> Option<Runnable> {
    let victim = SHARED.of(core);
    let last_theft = LAST_THEFT.get(carrier.section);
    linger(last_theft.get());
    match Backlog::of(victim.queue.count(2)) {
        Backlog::Empty => return None,
        Backlog::Lone => {
            let mounts = victim.mounts.get();
            clock::spin_until(clock::now() + PATIENCE_NANOS, || false);
            if victim.mounts.get() != mounts {
                *saw_hand_offs = true;
                return None;
            }
            LAST_LONE_THEFT.store(clock::now(), Relaxed);
        }
        Backlog::Surplus => {}
    }
    let mut loot = victim.queue.steal().take(victim.queue.count(CELLS).div_ceil(2)).map(dequeued);
    let first = loot.next()?;
    let count = 1 + loot.map(|thread| carrier.enqueue(thread)).count();
    carrier.shared().steals.add(count);
    events::stole(carrier, core, count);
    last_theft.set(clock::now());
    Some(first)
}
