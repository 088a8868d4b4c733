//! Spawning, joining, yielding, sleeping and cancelling.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use peer::{ms, ns_per, sum_below};
use tokio::task::JoinSet;

use crate::fork_join;

pub async fn spawn_join(n: usize) -> f64 {
    let (mut sum, start) = (0, Instant::now());
    for i in 0..n {
        sum += tokio::spawn(async move { i }).await.unwrap();
    }
    assert_eq!(sum, sum_below(n));
    ns_per(start, n)
}

pub async fn spawn_many(n: usize) -> f64 {
    let start = Instant::now();
    assert_eq!(fork_join(n, |i| async move { i }).await, sum_below(n));
    ns_per(start, n)
}

pub async fn yields(tasks: usize, each: usize) -> f64 {
    let start = Instant::now();
    let body = |_| async move {
        for _ in 0..each {
            tokio::task::yield_now().await;
        }
        each
    };
    assert_eq!(fork_join(tasks, body).await, tasks * each);
    ns_per(start, tasks * each)
}

pub async fn skynet(leaves: usize) -> f64 {
    let start = Instant::now();
    assert_eq!(subtree(0, leaves).await, sum_below(leaves));
    ms(start)
}

#[expect(clippy::manual_async_fn, reason = "recursion needs the explicit Send bound")]
fn subtree(first: usize, size: usize) -> impl Future<Output = usize> + Send {
    async move {
        match size {
            1 => first,
            _ => fork_join(10, |i| subtree(first + i * (size / 10), size / 10)).await,
        }
    }
}

pub async fn sleep(n: usize) -> f64 {
    let start = Instant::now();
    let body = |_| async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        1
    };
    assert_eq!(fork_join(n, body).await, n);
    ms(start)
}

pub async fn fan_out(scopes: usize, children: usize) -> f64 {
    let start = Instant::now();
    for _ in 0..scopes {
        assert_eq!(fork_join(children, |i| async move { i }).await, sum_below(children));
    }
    ns_per(start, scopes * children)
}

pub async fn cancel(scopes: usize, children: usize) -> f64 {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    static CANCELLED: AtomicUsize = AtomicUsize::new(0);
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            CANCELLED.fetch_add(1, Relaxed);
        }
    }
    let start = Instant::now();
    let child = |_| async move {
        if STARTED.fetch_add(1, Relaxed) == children - 1 {
            return Err::<(), ()>(());
        }
        let _counted = Counted;
        std::future::pending().await
    };
    for _ in 0..scopes {
        let mut scope: JoinSet<_> = (0..children).map(child).collect();
        assert!(matches!(scope.join_next().await, Some(Ok(Err(())))));
        scope.shutdown().await;
        STARTED.store(0, Relaxed);
        assert_eq!(CANCELLED.swap(0, Relaxed), children - 1);
    }
    ns_per(start, scopes * children)
}
