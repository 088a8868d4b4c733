//! The thread-per-task executor.

use alloc::string::ToString;

use hata::scope::{Executor, TaskError, TaskState};
use hata::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use hata::sync::{Arc, WaitError};
use hata::thread::{self, Builder};

use crate::support::*;

#[hata::test]
fn dropping_an_executor_waits_for_its_tasks() {
    static DONE: AtomicUsize = AtomicUsize::new(0);
    let executor = Executor::with_factory(Builder::new().numbered("task-", 5));
    assert_eq!(executor.submit(|| thread::current().name().unwrap().to_string()).join().unwrap(), "task-5");
    (0..100).for_each(|_| drop(executor.submit(|| thread::sleep(SHORT).map(|()| DONE.fetch_add(1, Relaxed)))));
    drop(executor);
    assert_eq!(DONE.load(Relaxed), 100);
}

#[hata::test]
fn a_task_reports_its_state_and_can_be_cancelled_only_while_it_runs() {
    let executor = Executor::new();
    let (mut good, mut bad) = (executor.submit(|| 1), executor.submit(|| panic!("on purpose")));
    let mut slow = executor.submit(|| elsewhere(until_cancelled));
    assert_eq!((good.wait(), bad.wait(), slow.wait_timeout(SHORT)), (Ok(()), Ok(()), Err(WaitError::TimedOut)));
    assert_eq!((slow.state(), executor.wait_timeout(SHORT)), (TaskState::Running, Err(WaitError::TimedOut)));
    assert_eq!([good.cancel(), bad.cancel(), slow.cancel(), slow.cancel()], [false, false, true, false]);
    assert_eq!([good.state(), bad.state()], [TaskState::Succeeded, TaskState::Failed]);
    assert_eq!(slow.state(), TaskState::Cancelled);
    assert!(matches!((good.join(), bad.join()), (Ok(1), Err(TaskError::Failed(_)))));
    assert!(matches!(slow.join(), Err(TaskError::Cancelled)));
}

#[hata::test]
fn an_interrupt_while_an_executor_is_dropped_cancels_its_tasks() {
    let executor = Executor::new();
    let task = executor.submit(until_cancelled);
    assert!(interrupting(|| (drop(executor), thread::interrupted()).1));
    assert_eq!(task.state(), TaskState::Cancelled);
}

#[hata::test]
fn a_task_may_drop_its_own_executor() {
    let executor = Arc::new(Executor::new());
    let last = executor.clone();
    let task = executor.submit(move || until(|| Arc::strong_count(&last) == 1));
    drop(executor);
    assert!(task.join().is_ok());
}
