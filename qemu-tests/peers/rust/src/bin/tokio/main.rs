//! The tokio peer: stackless tasks.

mod http;
mod parks;
mod sync;
mod threads;
mod work;

use peer::cpus;
use tokio::runtime::Builder;

fn main() {
    let name = peer::workload();
    let mut builder = if cpus() == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    // An unused driver would still be polled, which slows down yields.
    match name {
        "http" => builder.enable_all(),
        "sleep_many" | "sleep_100k" | "parked_bytes" | "timeouts" | "lateness" => builder.enable_time(),
        _ => &mut builder,
    };
    let runtime = builder.build().unwrap();
    println!("start");
    let task = match (name, peer::relay_size(name)) {
        ("boot", _) => return,
        ("http", _) => runtime.spawn(async { http::serve().await.unwrap() }),
        ("alloc_mixed", _) => runtime.spawn(work::alloc_mixed()),
        (_, Some((1, n))) => runtime.spawn(parks::relay::<1024>(n)),
        (_, Some((8, n))) => runtime.spawn(parks::relay::<8192>(n)),
        (_, Some((64, n))) => runtime.spawn(parks::relay::<65536>(n)),
        _ => {
            peer::repeat(|| runtime.block_on(runtime.spawn(sample(name))).unwrap());
            return;
        }
    };
    runtime.block_on(task).unwrap();
}

/// Returns one sample in the workload's own unit.
async fn sample(name: &str) -> f64 {
    match name {
        "spawn_join" => threads::spawn_join(20_000).await,
        "spawn_many" => threads::spawn_many(100_000).await,
        "yield" => threads::yields(2 * cpus(), 50_000).await,
        "yield_many" => threads::yields(10_000, 20).await,
        "skynet" => threads::skynet(1_000_000).await,
        "sleep_many" => threads::sleep(1_000_000).await,
        "sleep_100k" => threads::sleep(100_000).await,
        "scope_fanout" => threads::fan_out(2000, 10).await,
        "scope_cancel" => threads::cancel(200, 100).await,
        "pingpong/tokio" => 2.0 * sync::with_tokio::ring(2, 20_000).await,
        "pingpong/kanal" => 2.0 * sync::with_kanal::ring(2, 20_000).await,
        "ring/tokio" => sync::with_tokio::ring(10_000, 20).await,
        "ring/kanal" => sync::with_kanal::ring(10_000, 20).await,
        "timeouts" => sync::timeouts(1000, 50).await,
        "mpmc" => sync::mpmc(100, 2000).await,
        "mutex/std" => sync::with_std::mutex(1000, 1000).await,
        "mutex/parking_lot" => sync::with_parking_lot::mutex(1000, 1000).await,
        "rwlock/std" => sync::with_std::rwlock(1000, 500).await,
        "rwlock/parking_lot" => sync::with_parking_lot::rwlock(1000, 500).await,
        "semaphore" => sync::semaphore(10_000, 5).await,
        "alloc_remote" => work::alloc_remote().await,
        "tree" => work::tree().await,
        "lateness" => work::lateness().await,
        "parked_bytes" => parks::parked_bytes(100_000).await,
        _ => panic!("unknown workload {name}"),
    }
}

/// Runs `body(0..n)` on `n` tasks and sums the results.
async fn fork_join<F>(n: usize, body: impl Fn(usize) -> F) -> usize
where
    F: Future<Output = usize> + Send + 'static,
{
    let tasks: Vec<_> = (0..n).map(|i| tokio::spawn(body(i))).collect();
    let mut sum = 0;
    for task in tasks {
        sum += task.await.unwrap();
    }
    sum
}
