//! The scheduler's shipped files, around threads that are `loom`'s in place of stacks and carriers.

#[path = "../../../kernel/src/sched/idle.rs"]
pub mod idle;
#[path = "../../../kernel/src/sched/monitor.rs"]
#[expect(unexpected_cfgs, reason = "the kernel declares `hata`")]
pub mod monitor;
#[path = "../../../kernel/src/sched/run_queue.rs"]
pub mod run_queue;
#[path = "../../../kernel/src/sched/state.rs"]
pub mod state;
#[path = "../../../kernel/src/sched/wait.rs"]
pub mod wait;
#[path = "../../../kernel/src/sched/wheel.rs"]
pub mod wheel;

pub use handle::ThreadId;
pub use monitor::Monitor;
pub use note::Blocker;
pub use wait::{ParkReason, Wait, WaitError};

impl state::State {
    pub fn new() -> Self {
        let state = Self::vacant();
        state.occupy();
        state
    }
}

pub fn current_id() -> ThreadId {
    ThreadId::of(block::Block::current())
}

pub fn stopped(_: ThreadId) -> Option<String> {
    None
}

pub fn take_interrupt() -> bool {
    block::Block::current().state.take_interrupt()
}

/// A place for one wake-up. `loom` reports a wait that nothing ends as a deadlock.
#[derive(Default)]
pub struct Doorbell(loom::sync::Mutex<bool>, loom::sync::Condvar);

impl Doorbell {
    /// Says whether it had been rung already.
    pub fn ring(&self) -> bool {
        let was_rung = std::mem::replace(&mut *self.0.lock().unwrap(), true);
        self.1.notify_one();
        was_rung
    }

    pub fn wait(&self) {
        let mut rung = self.0.lock().unwrap();
        while !std::mem::take(&mut *rung) {
            rung = self.1.wait(rung).unwrap();
        }
    }
}

pub mod block {
    use std::cell::Cell;
    use std::ptr::NonNull;
    use std::sync::{Arc, Weak};

    use super::Doorbell;
    use super::monitor::Waiter;
    use super::state::{Signal, State, Woken};
    use crate::atomic::AtomicU8;

    pub struct Block {
        pub state: State,
        pub waiter: Waiter,
        pub reason: AtomicU8,
        queued: Doorbell,
    }

    // SAFETY: the monitor's lock guards the waiter.
    unsafe impl Send for Block {}
    // SAFETY: as above.
    unsafe impl Sync for Block {}

    loom::thread_local! {
        static CURRENT: Cell<Option<&'static Block>> = Cell::new(None);
    }

    pub struct Runnable(&'static Block);

    impl Runnable {
        pub fn run(self) {
            assert!(!self.0.queued.ring(), "a thread was queued twice");
        }
    }

    impl Block {
        pub fn new() -> Arc<Self> {
            Arc::new_cyclic(|this: &Weak<Self>| Self {
                state: State::new(),
                waiter: Waiter::new(NonNull::new(this.as_ptr().cast_mut()).unwrap()),
                reason: AtomicU8::new(0),
                queued: Doorbell::default(),
            })
        }

        fn lasting(&self) -> &'static Self {
            // SAFETY: each model keeps its blocks until it has joined its threads.
            unsafe { NonNull::from(self).as_ref() }
        }

        /// Makes the calling thread this one.
        pub fn mount(&self) {
            CURRENT.with(|current| current.set(Some(self.lasting())));
        }

        pub fn current() -> &'static Self {
            CURRENT.with(Cell::get).unwrap()
        }

        pub fn park(&self) {
            if self.state.try_park() {
                self.queued.wait();
            }
        }

        pub fn wake(&self, signal: Signal) -> Result<Option<Runnable>, Woken> {
            match self.state.wake(signal) {
                Woken::Gone => Err(Woken::Gone),
                woken => Ok((woken == Woken::Claimed).then(|| Runnable(self.lasting()))),
            }
        }

        pub fn signal(&self, signal: Signal) {
            self.wake(signal).into_iter().flatten().for_each(Runnable::run);
        }
    }
}

mod carrier {
    use super::block::Runnable;

    pub struct Carrier;

    impl Carrier {
        pub fn get(_: &crate::arch::Section) -> Self {
            Self
        }

        pub fn run_next(self, thread: Runnable) {
            thread.run();
        }

        pub fn run_in_order(self, thread: Runnable) {
            thread.run();
        }
    }
}

mod handle {
    use std::num::NonZeroU64;

    use super::block::Block;

    #[derive(Clone, Copy, PartialEq)]
    pub struct ThreadId(NonZeroU64);

    impl ThreadId {
        pub fn of(block: &Block) -> Self {
            Self(NonZeroU64::new(std::ptr::from_ref(block).addr() as u64).unwrap())
        }

        pub fn from_u64(id: NonZeroU64) -> Self {
            Self(id)
        }

        pub fn as_u64(self) -> NonZeroU64 {
            self.0
        }
    }

    pub struct Thread(&'static Block);

    impl Thread {
        pub fn current() -> Self {
            Self(Block::current())
        }

        pub fn block(&self) -> &Block {
            self.0
        }
    }
}

mod note {
    use super::{ThreadId, Wait};

    pub trait Blocker {
        fn holders(&self, waiter: ThreadId, each: &mut dyn FnMut(ThreadId));
    }

    pub unsafe fn leave(wait: Wait, _: &dyn Blocker) -> Wait {
        wait
    }
}

mod park {
    pub fn park_in(_: &mut crate::arch::Section, thread: &super::block::Block, wait: super::wait::Wait) -> bool {
        let is_late = || wait.uninterruptible().check().is_err();
        is_late() || {
            thread.park();
            is_late()
        }
    }
}

mod pin {
    pub fn assert_may_block(_: &crate::arch::Section) {}
}
