//! Scopes that fan out, and then succeed or are cancelled.

use alloc::vec::Vec;

use hata::scope::{ScopeError, TaskScope};
use hata::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use hata::thread;
use hata::time::Instant;

use crate::{Workload, ns_per, sum_below};

pub const WORKLOADS: &[Workload] = &[
    Workload::timed("scope_fanout", "ns/child", || fan_out(2000, 10)),
    Workload::timed("scope_cancel", "ns/child", || cancel(200, 100)),
];

fn fan_out(scopes: usize, children: usize) -> f64 {
    let start = Instant::now();
    for _ in 0..scopes {
        let sum = TaskScope::all().run(|scope| {
            let subtasks: Vec<_> = (0..children).map(|i| scope.fork(move || Ok::<_, ()>(i))).collect();
            subtasks.into_iter().map(|subtask| subtask.join()).sum::<Result<usize, _>>()
        });
        assert_eq!(sum.unwrap(), sum_below(children));
    }
    ns_per(start, scopes * children)
}

/// The child that starts last fails. The others have parked by then, and end only when they are cancelled.
fn cancel(scopes: usize, children: usize) -> f64 {
    let start = Instant::now();
    for _ in 0..scopes {
        let (started, cancelled) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let child = || {
            if started.fetch_add(1, Relaxed) == children - 1 {
                return Err(());
            }
            while !thread::interrupted() {
                thread::park();
            }
            cancelled.fetch_add(1, Relaxed);
            Ok(())
        };
        let outcome = TaskScope::all().run(|scope| {
            (0..children).for_each(|_| drop(scope.fork(child)));
            Ok(())
        });
        assert!(matches!(outcome, Err(ScopeError::Failed(()))));
        assert_eq!(cancelled.into_inner(), children - 1);
    }
    ns_per(start, scopes * children)
}
