//! The time of day.

use core::ops::{Add, AddAssign, Sub, SubAssign};
use core::sync::atomic::{AtomicU64, Ordering};
use core::time::Duration;
use core::{error, fmt};

use super::Instant;
use crate::arch;

/// The start of 1970, in UTC.
pub const UNIX_EPOCH: SystemTime = SystemTime::UNIX_EPOCH;

const UNREAD: u64 = u64::MAX;
/// Nanoseconds from the epoch to boot.
static BOOT: AtomicU64 = AtomicU64::new(UNREAD);

/// A time of day, from 1970 on.
///
/// The real-time clock is read once, and taken to keep UTC. It counts whole seconds, so the result can be up to one
/// behind. From then on the monotonic clock carries it forward. A machine without a real-time clock boots in 1970.
///
/// ```
/// use hata::time::{SystemTime, UNIX_EPOCH};
///
/// let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
/// hata::println!("{seconds} seconds since 1970");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SystemTime(Duration);

/// The error of [`SystemTime::duration_since`]: the other time was the later one.
#[derive(Clone, Debug)]
pub struct SystemTimeError(Duration);

impl SystemTime {
    /// The start of 1970, in UTC.
    pub const UNIX_EPOCH: Self = Self(Duration::ZERO);

    /// The present time.
    pub fn now() -> Self {
        if BOOT.load(Ordering::Relaxed) == UNREAD {
            let clock = Duration::from_secs(hata_drivers::rtc::read(arch::ports::cmos).unwrap_or(0));
            let boot = (clock.as_nanos() as u64).saturating_sub(Instant::now().as_nanos());
            // The first reading stands, so that the time never steps.
            let _ = BOOT.compare_exchange(UNREAD, boot, Ordering::Relaxed, Ordering::Relaxed);
        }
        Self(Duration::from_nanos(BOOT.load(Ordering::Relaxed) + Instant::now().as_nanos()))
    }

    /// How long after `earlier` this is.
    pub fn duration_since(&self, earlier: Self) -> Result<Duration, SystemTimeError> {
        self.0.checked_sub(earlier.0).ok_or_else(|| SystemTimeError(earlier.0 - self.0))
    }

    /// How long ago this was.
    pub fn elapsed(&self) -> Result<Duration, SystemTimeError> {
        Self::now().duration_since(*self)
    }

    /// The time `duration` later, unless that overflows.
    pub fn checked_add(&self, duration: Duration) -> Option<Self> {
        self.0.checked_add(duration).map(Self)
    }

    /// The time `duration` earlier, unless that is before 1970.
    pub fn checked_sub(&self, duration: Duration) -> Option<Self> {
        self.0.checked_sub(duration).map(Self)
    }
}

impl Add<Duration> for SystemTime {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

impl Sub<Duration> for SystemTime {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration)
    }
}

impl AddAssign<Duration> for SystemTime {
    fn add_assign(&mut self, duration: Duration) {
        self.0 += duration;
    }
}

impl SubAssign<Duration> for SystemTime {
    fn sub_assign(&mut self, duration: Duration) {
        self.0 -= duration;
    }
}

impl SystemTimeError {
    /// How much later the other time was.
    pub fn duration(&self) -> Duration {
        self.0
    }
}

impl fmt::Display for SystemTimeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the earlier time is later, by {:?}", self.0)
    }
}

impl error::Error for SystemTimeError {}
