//! Mounting and unmounting.
//!
//! A thread switches straight to the next if that one's stack is resident. Otherwise it goes to the carrier's own stack,
//! where `search` thaws stacks and looks for work. Either way it leaves a message that says what to do with it, since it
//! cannot be queued or called parked until its core has left its stack.

use core::cell::Cell;
use core::mem;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use super::block::{Block, Runnable, Stage};
use super::carrier::Carrier;
use super::state::{Signal, StopCause};
use super::{search, stop};
use crate::arch::context::{self, Target};
use crate::arch::{Initial, KernelStack, PerCore, Section, cpu};
use crate::memory::stack::{self, Stack};

/// Why a core leaves a stack. It travels in the low bits of the pointer that it concerns.
#[derive(Clone, Copy)]
pub enum Leave {
    /// A block: park its thread.
    Park = 1,
    /// A block: queue its thread again.
    Yield,
    /// A stack: its thread has finished.
    Finish,
    /// A block: its thread is stopped for good.
    Stop,
}

const LEAVE_MASK: usize = 0b111;
/// The message from a carrier's own stack, which needs nothing done.
pub const NOTHING: usize = 0;

#[inline(always)]
fn message<T>(about: &T, leave: Leave) -> usize {
    core::ptr::from_ref(about).expose_provenance() | leave as usize
}

/// A thread that was picked, but whose stack the carrier must see to first.
struct Picked(Cell<Option<Runnable>>);

// SAFETY: any core may run a `Runnable`.
unsafe impl Send for Picked {}

impl Initial for Picked {
    const INITIAL: Self = Self(Cell::new(None));
}

static PICKED: PerCore<Picked> = PerCore::new();

pub fn take_picked(section: &Section) -> Option<Runnable> {
    PICKED.get(section).0.take()
}

/// Makes `thread` the mounted one, and says whether this is its first mount.
#[inline(always)]
fn install(carrier: Carrier, thread: Runnable) -> bool {
    let is_first = !thread.is_at(Stage::Started);
    if is_first {
        thread.stage.store(Stage::Started as u8, Relaxed);
        carrier.shared().started.add(1);
    }
    carrier.shared().mounts.add(1);
    // SAFETY: it runs from here on.
    unsafe { cpu::set_thread(thread.into_raw().as_ptr().expose_provenance()) };
    is_first
}

/// Where to go to run `thread`, whose stack has been mounted.
#[inline(always)]
fn target_of(carrier: Carrier, thread: Runnable, stack: &Stack) -> Target {
    // SAFETY: the stack is the thread's alone: empty at first, and afterwards suspended by `suspend`.
    unsafe {
        match install(carrier, thread) {
            true => Target::start(stack.top(), run_threads),
            false => Target::resume(stack.saved_sp().load(Relaxed)),
        }
    }
}

/// Where to go from a thread's stack to run `next`.
#[inline(always)]
fn route(carrier: Carrier, next: Option<Runnable>) -> Target {
    if let Some(thread) = next {
        let new_stack = || stack::try_acquire(carrier.section, thread.limit()).inspect(|stack| thread.set_stack(stack));
        match thread.stack().or_else(new_stack) {
            Some(stack) if stack.try_mount() => return target_of(carrier, thread, stack),
            _ => PICKED.get(carrier.section).0.set(Some(thread)),
        }
    }
    // SAFETY: nothing lives on the carrier's stack while a thread is mounted.
    unsafe {
        cpu::set_thread(0);
        Target::start(cpu::carrier_stack(), search::carry)
    }
}

/// Runs `thread` from the carrier's own stack. Returns only if there is no stack to be had for it.
pub fn mount(kernel: &KernelStack, thread: Runnable) {
    let carrier = Carrier::get(kernel);
    let Some(stack) = thread.stack().or_else(|| stack::acquire(kernel, thread.limit())) else {
        carrier.shared().started.add(1);
        return stop::bury(kernel, thread, StopCause::OutOfMemory, None);
    };
    thread.set_stack(stack);
    stack.mount(kernel);
    let target = target_of(carrier, thread, stack);
    if carrier.local().slice_end.get().is_none() && carrier.has_work() {
        carrier.start_slice();
    }
    // SAFETY: nothing on the carrier's stack needs dropping.
    unsafe { context::jump(target, NOTHING) }
}

/// Unmounts the current thread in favour of `next`, and returns once it is mounted again, perhaps on another core.
///
/// The section must be the only one, and the thread not pinned.
#[inline(always)]
pub fn suspend(section: &mut Section, thread: &Block, leave: Leave, next: Option<Runnable>) {
    debug_assert!(cpu::may_switch());
    // SAFETY: a running thread has a stack. `&mut` shows that nothing is borrowed from this core.
    let received = unsafe {
        let save = thread.stack().unwrap_unchecked().saved_sp().as_ptr();
        context::switch(save, route(Carrier::get(section), next), message(thread, leave))
    };
    // SAFETY: it is the message of the switch that led here.
    unsafe { settle(section, received) };
}

/// Leaves the current thread's stack for good, and has the carrier stop it.
///
/// # Safety
/// Exactly one section is open, which the carrier takes over.
pub unsafe fn abandon(section: &Section, thread: &Block) -> ! {
    // SAFETY: the stack is kept as it is, for whoever borrows from it.
    unsafe { context::jump(route(Carrier::get(section), None), message(thread, Leave::Stop)) }
}

/// Does what the stack that this core has just left asked for.
///
/// # Safety
/// `received` is the message of that switch.
#[inline(always)]
pub unsafe fn settle(section: &Section, received: usize) {
    const PARK: usize = Leave::Park as usize;
    const YIELD: usize = Leave::Yield as usize;
    const FINISH: usize = Leave::Finish as usize;
    let (about, carrier) = (received & !LEAVE_MASK, Carrier::get(section));
    // SAFETY: the pointer is of the kind that `Leave` says, and this core holds the right to run that thread.
    unsafe {
        let thread = || Runnable::new(NonNull::new_unchecked(about as *mut Block));
        match received & LEAVE_MASK {
            NOTHING => {}
            leave @ (PARK | YIELD) => {
                let thread = thread();
                thread.stack().unwrap_unchecked().unmount(thread.resting_tenancy());
                if leave == YIELD {
                    // No fence: one thread came in as this one went out, so an idle core has nothing new to learn.
                    carrier.enqueue(thread);
                    carrier.announce();
                } else if !thread.state.try_park() {
                    carrier.run_later_outlined(thread);
                }
            }
            FINISH => (*(about as *const Stack)).release(section),
            _ => stop::settle(&KernelStack::assume(), thread()),
        }
    }
}

/// Marks a thread as done. Returns its joiner if that was parked.
///
/// # Safety
/// The thread will never run again, and the caller does not touch its block after this.
#[inline(always)]
pub unsafe fn finish(section: &Section, block: NonNull<Block>, cause: Option<StopCause>) -> Option<Runnable> {
    // SAFETY: the thread's own reference lasts until `finish`. After that, a joiner keeps both blocks alive until it is
    // signalled.
    unsafe {
        let before = block.as_ref().state.finish(cause);
        if before.has_joiner() {
            return (*block.as_ref().joiner.load(Relaxed)).wake(Signal::Joined).ok()?;
        }
        if before.references() == 1 {
            Block::destroy(section, block);
        }
    }
    None
}

/// The bottom frame of every thread's stack. When a thread finishes and the next has not started, it runs here too,
/// with no switch at all.
extern "C" fn run_threads(received: usize) -> ! {
    // SAFETY: the switch that led here left its section open.
    let mut section = unsafe { Section::adopt() };
    // SAFETY: it is that switch's message.
    unsafe { settle(&section, received) };
    loop {
        let thread = Block::current();
        drop(section);
        // SAFETY: this is the body's one call, and the payload is the closure that it expects.
        unsafe { (thread.body)(thread) };
        if let Some(attachment) = thread.attachment() {
            say_goodbye(attachment);
        }
        section = Section::enter();
        let stack = thread.stack().expect("it is running");
        let carrier = Carrier::get(&section);
        match succeed(carrier, thread) {
            Some(next) if next.stack().is_none() && stack.suits(next.limit()) => {
                next.set_stack(stack);
                install(carrier, next);
            }
            next => {
                let target = route(carrier, next);
                mem::forget(section);
                // SAFETY: nothing on this stack needs dropping.
                unsafe { context::jump(target, message(stack, Leave::Finish)) }
            }
        }
    }
}

#[inline(never)]
fn say_goodbye(attachment: &dyn super::Attachment) {
    if crate::rt::catch_unwind(|| attachment.exit()).is_err() {
        stop::stop_current(StopCause::Abort);
    }
}

/// Finishes the mounted thread, and chooses the next.
#[inline(always)]
fn succeed(carrier: Carrier, thread: &Block) -> Option<Runnable> {
    let deputised = thread.deputised.load(Relaxed);
    if cpu::pins() != 0 {
        super::pin::forget_all(carrier.section);
    }
    // SAFETY: its body has returned, and the block is not used again.
    let joiner = unsafe {
        cpu::set_thread(0);
        finish(carrier.section, thread.into(), None)
    };
    match joiner {
        // Any other joiner waits its turn, by when more of what it joins will have finished.
        Some(joiner)
            if (deputised || carrier.is_drained()) && joiner.home().is_none() && !carrier.needs_attention() =>
        {
            return Some(joiner);
        }
        Some(joiner) => carrier.run_later_outlined(joiner),
        None => {}
    }
    carrier.pick()
}
