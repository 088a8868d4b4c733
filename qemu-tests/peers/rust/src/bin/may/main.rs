//! The may peer: stackful coroutines with small fixed stacks.

mod http;
mod parks;
mod sync;
mod threads;
mod work;

use may::{go, go_with};
use peer::cpus;

const STACK_BYTES: usize = 4096;
/// For the one coroutine into which every workload is inlined.
const DRIVER_STACK_BYTES: usize = 256 << 10;

fn main() {
    let name = peer::workload();
    let relay = peer::relay_size(name);
    // Stacks beyond the pool, which is filled at start-up, cost an mmap and a munmap each.
    let pool = match name {
        "spawn_many" | "skynet" | "sleep_many" | "sleep_100k" => 100_001,
        "yield_many" | "ring" | "semaphore" | "http" => 10_001,
        "timeouts" | "tree" => 2050,
        "mutex" | "rwlock" | "mpmc" | "scope_cancel" => 1001,
        _ => relay.map_or(16, |(_, n)| n + 1),
    };
    // Pages that are never touched cost nothing.
    let extra_kib = relay.map_or(if matches!(name, "tree" | "lateness") { 64 } else { 0 }, |(kib, _)| 2 * kib);
    may::config().set_stack_size((STACK_BYTES + extra_kib * 1024) / size_of::<usize>()).set_pool_capacity(pool);
    go!(|| ()).join().unwrap();
    println!("start");
    match (name, relay) {
        ("boot", _) => {}
        ("http", _) => go!(http::serve).join().unwrap().unwrap(),
        ("alloc_mixed", _) => work::alloc_mixed(),
        (_, Some((kib, n))) => go!(move || parks::relay(kib, n)).join().unwrap(),
        _ => {
            let drive = || go_with!(DRIVER_STACK_BYTES / size_of::<usize>(), move || sample(name)).unwrap();
            peer::repeat(|| drive().join().unwrap());
        }
    }
}

/// Returns one sample in the workload's own unit.
fn sample(name: &str) -> f64 {
    match name {
        "spawn_join" => threads::spawn_join(20_000),
        "spawn_many" => threads::spawn_many(100_000),
        "yield" => threads::yields(2 * cpus(), 50_000),
        "yield_many" => threads::yields(10_000, 20),
        "skynet" => threads::skynet(1_000_000),
        "sleep_many" => threads::sleep(1_000_000),
        "sleep_100k" => threads::sleep(100_000),
        "scope_fanout" => threads::fan_out(2000, 10),
        "scope_cancel" => threads::cancel(200, 100),
        "pingpong" => 2.0 * sync::ring(2, 20_000),
        "ring" => sync::ring(10_000, 20),
        "timeouts" => sync::timeouts(1000, 50),
        "mpmc" => sync::mpmc(100, 2000),
        "mutex" => sync::mutex(1000, 1000),
        "rwlock" => sync::rwlock(1000, 500),
        "semaphore" => sync::semaphore(10_000, 5),
        "alloc_remote" => work::alloc_remote(),
        "tree" => work::tree(),
        "lateness" => work::lateness(),
        "parked_bytes" => parks::parked_bytes(100_000),
        _ => panic!("unknown workload {name}"),
    }
}

/// Runs `body(0..n)` on `n` coroutines and sums the results.
fn fork_join(n: usize, body: impl Fn(usize) -> usize + Copy + Send + 'static) -> usize {
    let threads: Vec<_> = (0..n).map(|i| go!(move || body(i))).collect();
    threads.into_iter().map(|t| t.join().unwrap()).sum()
}
