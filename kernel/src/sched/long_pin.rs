//! Finding the pins that last too long.
//!
//! Taking a pin reads no clock. It marks the core's pin as new, and sees to it that the timer looks in now and then for
//! as long as it finds the core pinned. So a pin that never ends is reported too, with the place where it is stuck.

use alloc::vec::Vec;
use core::cell::Cell;
use core::panic::Location;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::block::Block;
use super::carrier::Carrier;
use super::handle::Thread;
use super::{pin, stop};
use crate::arch::backtrace::Frame;
use crate::arch::clock::{self, NEVER};
use crate::arch::{Section, SpinLock, cpu, per_core};
use crate::eprintln;
use crate::record::{self, Record, Tag};

/// JFR's threshold for `jdk.VirtualThreadPinned`.
const THRESHOLD_MILLIS: u64 = 20;
const PERIOD_NANOS: u64 = 2_000_000;
/// The most that counts of the time between two looks. The rest went to a host that had stopped this core.
const LONGEST_STEP_NANOS: u64 = 2 * PERIOD_NANOS;

/// The frames of a short report.
pub const SHORT: usize = 3;
/// The frames that a report shows. With none, there is no report.
pub static FRAMES: AtomicUsize = AtomicUsize::new(SHORT);

static REPORTED: SpinLock<Vec<&Location>> = SpinLock::new(Vec::new());

struct Watch {
    /// When the timer last looked, while it is looking.
    looked: Cell<Option<u64>>,
    /// How long the pin had lasted by then, unless it was taken since.
    held: Cell<Option<u64>>,
}

per_core! {
    hot static WATCH: Watch = Watch { looked: Cell::new(None), held: Cell::new(None) };
}

/// The thread has taken its outermost pin.
#[inline(always)]
pub fn begin(section: &Section) {
    #[cold]
    fn start_looking(section: &Section) {
        let (watch, now) = (WATCH.get(section), clock::now());
        watch.looked.set(Some(now));
        watch.held.set(Some(0));
        Carrier::get(section).wake_by(now + PERIOD_NANOS);
    }
    WATCH.get(section).held.set(None);
    if WATCH.get(section).looked.get().is_none() {
        start_looking(section);
    }
}

/// The timer has fired. Says whether the pin has just become too long, and when to call again.
#[inline]
pub fn look(section: &Section, now: u64) -> (bool, u64) {
    let watch = WATCH.get(section);
    let Some(looked) = watch.looked.take().filter(|_| cpu::pins() > 0) else { return (false, NEVER) };
    let held = watch.held.get().map_or(0, |held| held + now.saturating_sub(looked).min(LONGEST_STEP_NANOS));
    if held > THRESHOLD_MILLIS * 1_000_000 {
        return (true, NEVER);
    }
    watch.looked.set(Some(now));
    watch.held.set(Some(held));
    (false, now + PERIOD_NANOS)
}

/// Counts and records a long pin, and prints the first from each site. A checkpoint calls it.
#[cold]
#[inline(never)]
pub fn report(carrier: Carrier, thread: &Block) {
    let Some(site) = pin::site(carrier.section) else { return };
    carrier.shared().long_pins.add(1);
    record::rare(carrier.section, Record { thread: thread.id, site: record::site(site), ..Record::new(Tag::Pinned) });
    let frames = FRAMES.load(Relaxed);
    if frames > 0 && is_new(site) {
        let (thread, mut calls) = (Thread::of(thread), stop::backtrace(Frame::here()));
        calls.trim_checkpoint();
        eprintln!(
            "thread {thread} has been pinned for over {THRESHOLD_MILLIS} ms, from {site}{}",
            calls.innermost(frames)
        );
    }
}

/// Remembers a site. Without the memory for that it stays unreported, rather than be reported without end.
fn is_new(site: &'static Location<'static>) -> bool {
    let mut reported = REPORTED.lock();
    let is_new = !reported.contains(&site) && reported.try_reserve(1).is_ok();
    reported.extend(is_new.then_some(site));
    is_new
}
