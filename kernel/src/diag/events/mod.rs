//! What the scheduler has done, one event at a time.
//!
//! ```
//! use hata::diag::events::{self, Kind, What};
//! use hata::thread::{self, ParkReason};
//! use hata::time::Duration;
//!
//! let mut subscription = events::subscribe(&[Kind::Park])?;
//! let sleeper = thread::spawn(|| thread::sleep(Duration::from_millis(1)));
//! let id = sleeper.thread().id();
//! sleeper.join().unwrap()?;
//! for event in subscription.read().iter().filter(|event| event.thread == Some(id)) {
//!     assert_eq!(event.what, What::Park(ParkReason::Sleep));
//! }
//! # Ok::<(), hata::io::Error>(())
//! ```
//!
//! Each core writes to a ring, and never waits for a reader. One that falls behind [loses](Subscription::lost) the
//! oldest records. [`Kind::Pinned`] and [`Kind::SpawnRefused`] are always recorded, and each core keeps the last 63.
//! The others are recorded while any subscription wants one of them, and each core keeps the last 16,383 of them all.

mod demand;
mod subscription;

use core::panic::Location;

pub(super) use demand::record_for_good;
pub use subscription::{Subscription, subscribe};

use crate::sched::{ParkReason, SpawnError, ThreadId};
use crate::time::Instant;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident $({ $($fields:tt)* })? $(($field:ty))?;)*) => {
        /// A kind of event.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Kind {
            $($(#[$doc])* $name,)*
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }

        /// What happened.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum What {
            $($(#[$doc])* $name $({ $($fields)* })? $(($field))?,)*
        }

        impl What {
            /// Its kind.
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$name { .. } => Kind::$name,)*
                }
            }
        }
    };
}

kinds! {
    /// The thread is about to be mounted for the first time.
    Start {
        /// Where it was spawned.
        site: &'static Location<'static>,
    };
    /// The thread was given the carrier. If its stack is frozen, the thaw comes next.
    Mount;
    /// The thread left the carrier to block.
    Park(ParkReason);
    /// The thread left the carrier, and is still runnable: it yielded or was preempted.
    Yield;
    /// The thread returned, panicked or was stopped.
    End;
    /// The thread's stack was frozen.
    Freeze {
        /// What its frames take.
        live_bytes: usize,
    };
    /// The thread's stack was thawed, for its own sake or a borrower's.
    Thaw {
        /// What its frames take.
        live_bytes: usize,
    };
    /// The carrier took threads from another.
    Steal {
        /// The core of that carrier.
        from: usize,
        /// How many it took.
        threads: usize,
    };
    /// A device interrupted the core.
    Interrupt {
        /// The kernel's number for the interrupt line.
        line: u8,
    };
    /// The thread has been pinned for over 20 ms, and still is.
    Pinned {
        /// Where it took its outermost pin.
        site: &'static Location<'static>,
    };
    /// The thread tried to spawn another, and could not.
    SpawnRefused {
        /// Where it tried.
        site: &'static Location<'static>,
        /// Why it could not.
        error: SpawnError,
    };
}

impl Kind {
    fn is_rare(self) -> bool {
        matches!(self, Self::Pinned | Self::SpawnRefused)
    }
}

/// One thing that happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// When.
    pub time: Instant,
    /// On which core.
    pub core: usize,
    /// To which thread. A steal and an interrupt have none. A freeze or a thaw has one only if the subscription was
    /// there when that thread last left a carrier, and has lost nothing since.
    pub thread: Option<ThreadId>,
    /// What.
    pub what: What,
}
