//! Reads of a disk, which must be attached with `--disk`.

use fastrand::Rng;
use hata::block::Disk;
use hata::time::Instant;

use crate::{Workload, fork_join, ns_per};

const BLOCK: usize = 4096;

pub const WORKLOADS: &[Workload] = &[
    Workload::timed("disk_read", "ns/read", || read(1, 2000)),
    Workload::timed("disk_read_many", "ns/read", || read(256, 40)),
];

fn read(threads: usize, each: usize) -> f64 {
    let disk = Disk::open(0).unwrap();
    let (blocks, start) = (disk.size() / BLOCK as u64, Instant::now());
    let reads = fork_join(threads, move |i| {
        let (mut rng, mut block) = (Rng::with_seed(start.elapsed().as_nanos() as u64 ^ (i as u64) << 32), [0; BLOCK]);
        (0..each).map(|_| disk.read_exact_at(&mut block, rng.u64(..blocks) * BLOCK as u64).unwrap()).count()
    });
    assert_eq!(reads, threads * each);
    ns_per(start, reads)
}
