//! Futexes, which every lock, channel and `park` of `std` waits on.
//!
//! A waiter's address and links are in its block, so a wake-up touches no stack, and a word that lies on a frozen stack
//! stays frozen. Reading the word can fault, which a kernel section may.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use libc::*;

use super::errno::{Errno, Result, require, unsupported};
use super::time;
use crate::sched::{Monitor, ParkReason, Wait};
use crate::time::Instant;

/// With a million waiters a queue holds about thirty, of which the oldest is usually the one that is woken.
const BUCKET_BITS: u32 = 15;
/// 2^64 over the golden ratio, which spreads addresses that are a fixed step apart.
const SPREAD: usize = 0x9e37_79b9_7f4a_7c15;

static BUCKETS: [Monitor<()>; 1 << BUCKET_BITS] = [const { Monitor::new(()) }; _];

#[inline(always)]
fn bucket(word: *const AtomicU32) -> &'static Monitor<()> {
    &BUCKETS[word.addr().wrapping_mul(SPREAD) >> (usize::BITS - BUCKET_BITS)]
}

/// # Safety
/// The word is readable.
#[inline(always)]
unsafe fn wait(word: *const AtomicU32, expected: u32, deadline: Option<Instant>) -> Result<c_long> {
    let mut queue = bucket(word).lock();
    // SAFETY: by the contract.
    require(unsafe { (*word).load(Relaxed) } == expected, EAGAIN)?;
    let wait = Wait::new(ParkReason::Futex).until(deadline).uninterruptible();
    queue.wait_keyed(word.addr(), wait).map(|()| 0).map_err(|_| Errno(ETIMEDOUT))
}

/// The system call.
///
/// # Safety
/// The arguments are as its manual page says.
#[inline(always)]
pub unsafe fn futex(
    word: *const AtomicU32,
    operation: c_int,
    value: u32,
    time: *const timespec,
    bitset: u32,
) -> Result<c_long> {
    let clock = if operation & FUTEX_CLOCK_REALTIME != 0 { CLOCK_REALTIME } else { CLOCK_MONOTONIC };
    let any = bitset == FUTEX_BITSET_MATCH_ANY as u32;
    // SAFETY: by the contract; only a wait has a time.
    let time = || unsafe { time.as_ref() };
    let deadline = match operation & FUTEX_CMD_MASK {
        FUTEX_WAIT => time().map(time::deadline_after),
        FUTEX_WAIT_BITSET if any => time().map(|time| time::deadline_at(clock, time)),
        command if command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET && any => {
            return Ok(bucket(word).lock().wake_keyed(word.addr(), value as usize) as c_long);
        }
        command => return Err(refuse(command)),
    };
    // SAFETY: by the contract.
    unsafe { wait(word, value, deadline.transpose()?.flatten()) }
}

#[cold]
#[inline(never)]
fn refuse(command: c_int) -> Errno {
    unsupported(format_args!("futex operation {command}"))
}
