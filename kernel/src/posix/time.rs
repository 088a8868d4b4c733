//! Clocks and sleeping.

use libc::*;

use super::c::Out;
use super::errno::{Errno, Result, status, unsupported};
use crate::sched::{self, ParkReason, Wait};
use crate::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

const NANOS_PER_SECOND: c_long = 1_000_000_000;

#[inline]
pub fn duration(time: &timespec) -> Result<Duration> {
    match (time.tv_sec, time.tv_nsec) {
        (0.., 0..NANOS_PER_SECOND) => Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32)),
        _ => Err(Errno(EINVAL)),
    }
}

#[inline]
pub fn now(clock: clockid_t) -> Result<Duration> {
    match clock {
        CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE | CLOCK_BOOTTIME => {
            Ok(Duration::from_nanos(Instant::now().as_nanos()))
        }
        CLOCK_REALTIME | CLOCK_REALTIME_COARSE => Ok(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()),
        _ => Err(unsupported(format_args!("clock {clock}"))),
    }
}

/// When `clock` shows `time`, if it ever does. The time of day never steps, so this holds.
#[inline]
pub fn deadline_at(clock: clockid_t, time: &timespec) -> Result<Option<Instant>> {
    let time = duration(time)?;
    if clock == CLOCK_MONOTONIC {
        return Ok(Instant::from_nanos(0).checked_add(time));
    }
    let left = time.saturating_sub(now(clock)?);
    Ok(Instant::now().checked_add(left))
}

#[inline]
pub fn deadline_after(time: &timespec) -> Result<Option<Instant>> {
    Ok(Instant::now().checked_add(duration(time)?))
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: clockid_t, time: Out<timespec>) -> c_int {
    status(|| {
        let now = now(clock)?;
        time.write(timespec { tv_sec: now.as_secs() as _, tv_nsec: now.subsec_nanos().into() });
        Ok(())
    })
}

/// No signal cuts a sleep short, so there is never a remainder to report.
#[inline(always)]
fn sleep_until(deadline: Option<Instant>) {
    sched::sleep(Wait::new(ParkReason::Sleep).until(deadline).uninterruptible());
}

#[unsafe(no_mangle)]
extern "C" fn nanosleep(time: &timespec, _remainder: *mut timespec) -> c_int {
    status(|| deadline_after(time).map(sleep_until))
}

#[unsafe(no_mangle)]
extern "C" fn clock_nanosleep(clock: clockid_t, flags: c_int, time: &timespec, _remainder: *mut timespec) -> c_int {
    let deadline = if flags & TIMER_ABSTIME != 0 { deadline_at(clock, time) } else { deadline_after(time) };
    deadline.map(sleep_until).map_or_else(|Errno(number)| number, |()| 0)
}
