//! The kernel's hardware-free files, as shipped, on the host. `loom` tries every interleaving of the concurrent ones,
//! and seeded random operations compare the others with plain models.

// The files come with much that only the kernel calls.
#![allow(dead_code, clippy::new_without_default)]

extern crate alloc;

mod arch;
mod sched;

mod allocators;
mod idle_protocol;
mod mutex;
mod queues;
mod rwlock;
mod stack_states;
mod state_word;
mod timers;
mod wait_queue;

/// Stands in for the kernel's module of the same name.
mod atomic {
    pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize, Ordering, fence};
    pub use loom::thread::yield_now as relax;

    pub fn fence_after_rmw() {
        fence(Ordering::SeqCst);
    }

    macro_rules! const_fn {
        ($($function:tt)*) => { $($function)* };
    }
    macro_rules! array_of {
        ($value:expr) => {
            core::array::from_fn(|_| $value)
        };
    }
    pub(crate) use {array_of, const_fn};
}

#[path = "../../../kernel/src/memory"]
mod memory {
    pub mod bitmap;
    pub mod class;
    pub mod epoch;
    #[path = "stack/residency.rs"]
    pub mod residency;
    pub mod ring;
}

#[path = "../../../kernel/src/sync"]
mod sync {
    pub mod lanes;
    pub mod raw_mutex;
    pub mod raw_rwlock;

    const WAITERS: usize = 0;

    fn certain(outcome: Result<(), crate::sched::WaitError>) {
        outcome.unwrap();
    }
}

/// Tries every interleaving of `model` that needs at most `preemptions` forced switches; one more with `HATA_FULL=1`.
fn check(preemptions: usize, model: impl Fn() + Sync + Send + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound = Some(preemptions + qemu_tests::scale(0, 1));
    checker.check(model);
}

/// Runs `work` on another thread, with a clone of `shared`.
fn beside<S: Send + Sync + 'static, R: Send + 'static>(
    shared: &std::sync::Arc<S>,
    work: impl FnOnce(&S) -> R + Send + 'static,
) -> loom::thread::JoinHandle<R> {
    let shared = shared.clone();
    loom::thread::spawn(move || work(&shared))
}
