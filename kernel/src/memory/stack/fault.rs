//! Bringing a stack's pages in, for a mount or a page fault.

use core::sync::atomic::Ordering::Relaxed;

use super::freezer;
use super::keeper::{self, Keeper};
use super::pages::Pages;
use super::residency::{Flag, Phase};
use super::{KEPT_PAGES, Stack};

use crate::arch::{KernelStack, PAGE, clock, cpu, fatal, traps};
use crate::memory::frames::Priority;

/// How long a stack that cannot get a page waits for one.
const PATIENCE_NANOS: u64 = 250_000_000;

/// Why a page fault cannot be mended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The thread's stack is past its limit.
    Overflow,
    /// No memory came free for the page.
    OutOfMemory,
    /// The address is no part of any stack.
    Stray,
}

/// The code that faulted.
pub struct Faulter {
    /// Its stack pointer.
    pub sp: usize,
    /// Whether it is in a kernel section, where it cannot be stopped.
    pub in_section: bool,
}

/// Gives `address` a page, if it may have one.
pub fn resolve(kernel: &KernelStack, address: usize, faulter: &Faulter) -> Result<(), Fault> {
    let stack = Stack::containing(address).ok_or(Fault::Stray)?;
    let depth = ((stack.top() - 1 - address) / PAGE) as u32 + 1;
    let own = Stack::containing(faulter.sp);
    let is_own = own.is_some_and(|own| core::ptr::eq(own, stack));

    let overflows = is_own && depth > stack.limit.load(Relaxed).max(stack.pages.load(Relaxed));
    if depth > stack.capacity() || overflows && !faulter.in_section {
        return Err(if is_own { Fault::Overflow } else { Fault::Stray });
    }
    if !bring_in_patiently(kernel, stack, depth) {
        if !faulter.in_section {
            return Err(Fault::OutOfMemory);
        }
        bring_in_from_reserve(kernel, stack, depth);
        own.into_iter().for_each(|own| overdraw(own, Flag::Starved));
    }
    if overflows {
        overdraw(stack, Flag::Overflowed);
    }
    Ok(())
}

/// Makes a stack ready to run on. Its thread resumes inside a kernel section.
#[inline(always)]
pub(super) fn prepare_for_mount(kernel: &KernelStack, stack: &'static Stack) {
    if bring_in_here(kernel, stack, 0, Priority::Stack).is_none() && !bring_in_patiently(kernel, stack, 0) {
        bring_in_from_reserve(kernel, stack, 0);
        overdraw(stack, Flag::Starved);
    } else if stack.overdraft().is_some() {
        cpu::request_checkpoint(traps::KICK);
    }
}

/// Has the stack's thread stopped when it leaves its kernel section.
fn overdraw(stack: &Stack, flag: Flag) {
    stack.residency.lock().set(flag, true);
    cpu::request_checkpoint(traps::KICK);
}

#[inline(never)]
fn bring_in_patiently(kernel: &KernelStack, stack: &'static Stack, depth: u32) -> bool {
    let attempt = || bring_in(kernel, stack, depth, Priority::Stack).is_some();
    attempt()
        || clock::spin_until(clock::now() + PATIENCE_NANOS, || {
            freezer::reclaim(kernel);
            attempt()
        })
}

#[cold]
fn bring_in_from_reserve(kernel: &KernelStack, stack: &'static Stack, depth: u32) {
    if bring_in(kernel, stack, depth, Priority::Kernel).is_none() {
        fatal(format_args!("out of memory: thread stacks have taken all of RAM, and the kernel's reserve"));
    }
}

#[inline(never)]
fn bring_in(kernel: &KernelStack, stack: &'static Stack, depth: u32, priority: Priority) -> Option<()> {
    bring_in_here(kernel, stack, depth, priority)
}

/// Makes the stack resident, with at least `depth` pages.
#[inline(always)]
fn bring_in_here(kernel: &KernelStack, stack: &'static Stack, depth: u32, priority: Priority) -> Option<()> {
    let mut keeper = Keeper::get(kernel);
    keeper.make_room(kernel);
    let mut pages = Pages::lock(kernel, stack);
    match pages.lock.phase() {
        Phase::Frozen => keeper.thaw(kernel, &mut pages, priority)?,
        Phase::Hidden => pages.set_visible(true),
        // Another core got here first, or this one had cached a page table that has since been replaced.
        Phase::Resident => {}
    }
    while pages.count() < depth {
        let growth = if pages.count() < KEPT_PAGES { Priority::Growth } else { Priority::DeepGrowth };
        pages.grow(&mut keeper.supplies, &[], if priority == Priority::Kernel { priority } else { growth })?;
        keeper::count_growth(stack);
    }
    Some(())
}
