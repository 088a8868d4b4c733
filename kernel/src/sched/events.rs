//! What the scheduler records. A switch is one record, and reads the clock once.

use core::panic::Location;
use core::sync::atomic::Ordering::Relaxed;

use super::block::Block;
use super::carrier::Carrier;
use super::task::SpawnError;
use crate::arch::traps::{FIRST_DEVICE_LINE, TrapFrame};
use crate::arch::{self, KernelStack, Section, halt, sampler};
use crate::record::notes::{self, Topic};
use crate::record::{self, Record, Tag};

/// Completes the record of a switch with the thread that gets the core.
#[inline(always)]
fn handing_to(next: Option<&Block>, left: Record) -> Record {
    let Some(next) = next else { return left };
    Record {
        value: next.id | if next.stack().is_none() { Record::NEW } else { 0 },
        site: record::site(next.site),
        ..left
    }
}

/// `thread` parks or yields.
#[inline(always)]
pub fn suspended(carrier: Carrier, thread: &Block, parks: bool, next: Option<&Block>) {
    record::frequent(
        carrier.here,
        #[inline(always)]
        || {
            let (tag, detail) =
                if parks { (Tag::Park, thread.reason.load(Relaxed) & super::wait::REASON) } else { (Tag::Yield, 0) };
            let stack = thread.stack().map_or(0, |stack| stack.key());
            handing_to(next, Record { thread: thread.id, detail, stack, ..Record::new(tag) })
        },
    );
}

/// The thread with the id `thread` has finished, or is stopped.
#[inline(always)]
pub fn ended(carrier: Carrier, thread: u64, next: Option<&Block>) {
    record::frequent(
        carrier.here,
        #[inline(always)]
        || handing_to(next, Record { thread, ..Record::new(Tag::End) }),
    );
}

/// A carrier that had no thread has one.
#[inline(always)]
pub fn found(carrier: Carrier, next: &Block) {
    record::frequent(carrier.here, || handing_to(Some(next), Record::new(Tag::Found)));
}

#[inline(always)]
pub fn stole(carrier: Carrier, victim: usize, count: usize) {
    record::frequent(carrier.here, || Record { detail: victim as u8, value: count as u64, ..Record::new(Tag::Steal) });
}

/// Counts and records the device lines among `fired`.
#[inline(always)]
pub fn interrupted(carrier: Carrier, fired: u64) {
    let mut lines = fired >> FIRST_DEVICE_LINE << FIRST_DEVICE_LINE;
    while lines != 0 {
        carrier.shared().interrupts.add(1);
        record::frequent(carrier.here, || Record {
            value: lines.trailing_zeros().into(),
            ..Record::new(Tag::Interrupt)
        });
        lines &= lines - 1;
    }
}

/// Every reason to refuse a spawn, in the order of the numbers that records hold.
pub const REFUSALS: [SpawnError; 3] = [SpawnError::OutOfMemory, SpawnError::StackTooLarge, SpawnError::NoSuchCore];

/// Counts and records a refusal, and passes it on.
#[cold]
#[inline(never)]
pub fn refused(error: SpawnError, site: &'static Location<'static>) -> SpawnError {
    let (section, thread) = (Section::enter(), Block::mounted().map_or(0, |thread| thread.id));
    Carrier::get(&section).shared().refusals.add(1);
    record::rare(
        &section,
        Record { thread, detail: error as u8, site: record::site(site), ..Record::new(Tag::Refused) },
    );
    error
}

/// Notes where the core is, unless it is halted. It may be anywhere, so this opens no section and takes no lock.
#[unsafe(no_mangle)]
extern "C" fn hata_sample(trap: &TrapFrame) {
    // SAFETY: the vector has a stack of its own, and interrupts are off.
    let kernel = unsafe { KernelStack::assume() };
    if !sampler::is_due(&kernel) || halt::is_under_way(arch::core_id()) {
        return;
    }
    let (thread, stack) = (Block::mounted(), super::backtrace(trap.interrupted()));
    let name = thread.and_then(Block::extras).and_then(|extras| extras.name.get().map(|name| name.as_str()));
    let topic = if stack.is_cut() { Topic::CutSample } else { Topic::Sample };
    let site = thread.map_or(0, |thread| record::site(thread.site));
    notes::write(topic, site.into(), stack.addresses(), name.unwrap_or_default());
}
