//! `thread::scope` and `TaskScope`.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::ControlFlow;

use guest_tests::scale;
use hata::scope::{Executor, Judge, Outcome, Policy, ScopeError, TaskScope};
use hata::sync::atomic::Ordering::Relaxed;
use hata::sync::atomic::{AtomicBool, AtomicUsize};
use hata::sync::{Arc, Latch};
use hata::thread::{self, Builder};
use hata::{diag, io};

use crate::support::*;

/// Counts itself while it lives, and takes its time to go.
struct Alive<'a>(&'a AtomicUsize);

impl<'a> Alive<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Alive<'_> {
    fn drop(&mut self) {
        thread::yield_now();
        self.0.fetch_sub(1, Relaxed);
    }
}

#[hata::test]
fn a_scope_waits_for_forgotten_handles_and_for_grandchildren() {
    let (mut child, mut grandchild, mut subtask) = (0, 0, 0);
    let late = |slot: &mut u32| thread::sleep(SHORT).map(|()| *slot = 1);
    thread::scope(|scope| {
        core::mem::forget(scope.spawn(|| late(&mut child)));
        scope.spawn(|| core::mem::forget(scope.spawn(|| late(&mut grandchild))));
    });
    let forget = TaskScope::all().run(|scope| {
        core::mem::forget(scope.fork(|| late(&mut subtask)));
        Ok(())
    });
    assert_eq!((child, grandchild, subtask, forget.is_ok()), (1, 1, 1, true));
}

#[hata::test]
fn an_unjoined_result_is_dropped_before_its_scope_ends() {
    let alive = AtomicUsize::new(0);
    for _ in 0..scale(100, 10_000) {
        let kept = thread::scope(|scope| scope.spawn(|| Alive::new(&alive)).thread().clone());
        assert_eq!(alive.load(Relaxed), 0);
        drop(kept);
    }
}

#[hata::test]
fn a_scope_waits_through_a_panic_and_an_interrupt() {
    let done = AtomicBool::new(false);
    let message = panic_of(|| {
        thread::scope(|scope| {
            scope.spawn(|| thread::sleep(SHORT).map(|()| done.store(true, Relaxed)));
            thread::current().interrupt();
            panic!("in the body");
        })
    });
    assert_eq!((&*message, done.into_inner()), ("in the body", true));
}

#[hata::test]
fn only_an_unjoined_panic_reaches_the_owner() {
    assert!(thread::scope(|scope| scope.spawn(|| panic!("joined")).join().is_err()));
    assert!(panic_of(|| thread::scope(|scope| drop(scope.spawn(|| panic!("unjoined"))))).contains("scoped thread"));
}

#[hata::test]
fn all_returns_the_first_failure_and_cancels_the_rest() {
    let outcome = TaskScope::all().run(|scope| {
        let slow = scope.fork(until_cancelled);
        let failing = scope.fork(|| Err::<String, _>("no such order"));
        Ok((slow.join()?, failing.join()?))
    });
    assert!(matches!(outcome, Err(ScopeError::Failed("no such order"))), "{outcome:?}");
}

#[hata::test]
fn a_panic_in_a_subtask_is_a_failure_and_one_in_the_body_cancels() {
    let outcome = TaskScope::all().run(|scope| {
        scope.fork(until_cancelled);
        scope.fork::<()>(|| panic!("in a subtask"));
        Ok(())
    });
    assert!(matches!(outcome, Err(ScopeError::Panicked(error)) if error.panic_message() == Some("in a subtask")));
    let message = panic_of(|| {
        TaskScope::all().run::<()>(|scope| {
            scope.fork(until_cancelled);
            panic!("in the body")
        })
    });
    assert_eq!(message, "in the body");
}

#[hata::test]
fn any_returns_the_first_success_or_else_a_failure() {
    let race = |tasks: &[fn() -> Result<u32, Failure>]| Executor::new().invoke_any(tasks);
    assert!(matches!(race(&[until_cancelled, || Err("down"), || Ok(7)]), Ok(7)));
    assert!(matches!(race(&[|| Err("down"), || Err("down")]), Err(ScopeError::Failed("down"))));
    assert!(matches!(race(&[]), Err(ScopeError::Cancelled)));
}

#[hata::test]
fn each_keeps_every_outcome() {
    let tasks: [fn() -> Result<u32, Failure>; 3] = [|| Err("first"), || panic!("second"), || Ok(3)];
    let outcomes = Executor::new().invoke_all(tasks).unwrap();
    assert!(matches!(outcomes[..], [Err(ScopeError::Failed("first")), Err(ScopeError::Panicked(_)), Ok(3)]));
}

#[hata::test]
fn until_cancels_once_its_closure_has_seen_enough() {
    let outcome = TaskScope::until(|outcome: &Outcome<u32, Failure>| matches!(outcome, Ok(2))).run(|scope| {
        let slow = scope.fork(until_cancelled);
        let early = scope.fork(|| Ok(1)).join()? + scope.fork(|| Ok(2)).join()?;
        let late = scope.fork(|| unreachable!("the scope is cancelled"));
        assert!(matches!((slow.join(), late.join()), (Err(ScopeError::Cancelled), Err(ScopeError::Cancelled))));
        Ok(early)
    });
    assert!(matches!(outcome, Ok(3)), "{outcome:?}");
}

#[hata::test]
fn a_policy_of_ones_own_makes_the_result() {
    struct Quorum(Vec<u32>);
    impl Policy for Quorum {
        type Error = Failure;
        type Output<R> = Vec<u32>;

        fn finish<R>(self, body: Outcome<R, Failure>) -> Outcome<Vec<u32>, Failure> {
            body.map(|_| self.0)
        }
    }
    impl Judge<u32> for Quorum {
        fn judge(&mut self, outcome: &mut Outcome<u32, Failure>) -> ControlFlow<()> {
            self.0.extend(outcome.as_ref().ok());
            if self.0.len() == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }
    let votes = TaskScope::with(Quorum(Vec::new())).run(|scope| {
        let replicas = [until_cancelled, || Ok(5), || Err("down"), || Ok(5), || Ok(5)];
        replicas.into_iter().for_each(|replica| drop(scope.fork(replica)));
        Ok(())
    });
    assert_eq!(votes.unwrap(), [5, 5]);
}

#[hata::test]
fn a_deadline_cancels_the_scope_whatever_its_owner_is_doing() {
    let outcome = TaskScope::all().timeout(SHORT).run(|scope| {
        let subtask = scope.fork(until_cancelled);
        until(|| subtask.is_finished());
        Ok(())
    });
    assert!(matches!(outcome, Err(ScopeError::TimedOut)), "{outcome:?}");
    let in_time = TaskScope::<hata::scope::All<Failure>>::all().timeout(HOUR).run(|scope| scope.fork(|| Ok(1)).join());
    assert!(matches!(in_time, Ok(1)), "{in_time:?}");
}

#[hata::test]
fn subtasks_come_from_the_factory_and_a_refusal_is_a_failure() {
    let name_from = |factory| -> io::Result<String> {
        let name = || Ok::<_, io::Error>(thread::current().name().unwrap().to_string());
        Ok(TaskScope::all().factory(factory).run(|scope| scope.fork(name).join())?)
    };
    assert_eq!(name_from(Builder::new().numbered("part-", 1)).unwrap(), "part-1");
    assert!(name_from(Builder::new().core(usize::MAX)).unwrap_err().to_string().contains("no such core"));
}

#[hata::test]
fn cancelling_a_deep_tree_of_scopes_takes_little_stack() {
    fn descend(depth: usize, bottom: &Latch) -> Result<u32, Failure> {
        if depth > 0 {
            return elsewhere(|| descend(depth - 1, bottom));
        }
        bottom.count_down();
        until_cancelled()
    }
    let bottom = Arc::new(Latch::new(1));
    let (executor, reached) = (Executor::new(), bottom.clone());
    let top = executor.submit(move || descend(scale(1_000, 100_000), &reached));
    bottom.wait().unwrap();
    assert!(Builder::new().stack_size(0).spawn(move || top.cancel()).unwrap().join().unwrap());
    assert_eq!(executor.wait_timeout(HOUR), Ok(()));
}

#[hata::test]
fn scopes_and_locals_give_all_their_memory_back() {
    hata::thread_local!(static BUFFER: [u8; 200] = [0; 200]);
    let churn = |rounds| {
        for _ in 0..rounds {
            let subtask = || Ok::<_, ()>(elsewhere(|| BUFFER.with(|buffer| buffer.len())));
            assert!(TaskScope::all().timeout(HOUR).run(|scope| scope.fork(subtask).join()).is_ok());
        }
    };
    let used = || diag::memory().total_bytes - diag::memory().free_bytes - diag::stacks().resident_bytes;
    churn(100);
    let before = used();
    churn(scale(2_000, 20_000));
    // Less than one leaked thread for every second round.
    until(|| used() < before + 300_000);
}

#[hata::test]
fn interrupting_the_owner_cancels_the_scope() {
    let at_join = interrupting(|| TaskScope::all().run(|scope| scope.fork(until_cancelled).join()));
    let at_end = interrupting(|| TaskScope::all().run(|scope| Ok(scope.fork(until_cancelled).is_finished())));
    assert!(matches!((at_join, at_end), (Err(ScopeError::Interrupted), Err(ScopeError::Interrupted))));
}

#[hata::test]
fn cancellation_is_sticky_and_runs_down_through_uninterruptible_waits() {
    let (deepest, failed_waits) = (Latch::new(1), AtomicUsize::new(0));
    let sleep_thrice = || (0..3).for_each(|_| _ = failed_waits.fetch_add(until_cancelled().is_err().into(), Relaxed));
    let outcome = TaskScope::<hata::scope::Each<Failure>>::each().run(|scope| {
        scope.fork(|| {
            elsewhere(|| elsewhere(|| (deepest.count_down(), sleep_thrice())));
            elsewhere(sleep_thrice);
            Ok(())
        });
        deepest.wait().unwrap();
        scope.cancel();
        Ok(())
    });
    assert_eq!((outcome.is_ok(), failed_waits.into_inner()), (true, 6));
}

#[hata::test(timeout = 600)]
fn forks_that_race_a_failure_leave_no_child_behind() {
    let alive = AtomicUsize::new(0);
    let sleeper = || {
        let _alive = Alive::new(&alive);
        until_cancelled()
    };
    for round in 0..scale(150, 100_000) {
        let outcome = TaskScope::all().run(|scope| {
            for index in 0..4 {
                if index == round % 4 {
                    scope.fork(|| Err::<(), _>("failed"));
                }
                scope.fork(|| {
                    let _alive = Alive::new(&alive);
                    scope.fork(sleeper);
                    TaskScope::all().run(|inner| inner.fork(sleeper).join()).map_err(|_| "cancelled")
                });
                if round % 3 == 0 {
                    thread::yield_now();
                }
            }
            Ok(())
        });
        assert!(matches!(outcome, Err(ScopeError::Failed("failed"))), "{outcome:?}");
        assert_eq!(alive.load(Relaxed), 0);
    }
}
