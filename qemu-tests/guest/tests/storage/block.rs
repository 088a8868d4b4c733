use alloc::vec;
use alloc::vec::Vec;
use core::hint::{black_box, spin_loop};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use fastrand::Rng;
use guest_tests::scale;
use hata::block::{self, Disk};
use hata::io::{self, ErrorKind};
use hata::pci::DmaBuffer;
use hata::time::{Duration, Instant};
use hata::{diag, thread};

use crate::kind;

const BLOCK: usize = 4096;
/// The tests read the first half of the raw disk, and write the second.
const HALF: u64 = 4 << 20;

fn raw() -> &'static Disk {
    Disk::open(1).unwrap()
}

fn is_pattern(bytes: &[u8], offset: u64) -> bool {
    (offset..).zip(bytes).all(|(at, &byte)| byte == (at & !7).to_le_bytes()[at as usize & 7])
}

/// As `is_pattern`, for whole words, and quick enough for 100,000 blocks.
fn is_block(bytes: &[u8], offset: u64) -> bool {
    (offset..).step_by(8).zip(bytes.as_chunks().0).all(|(at, word)| u64::from_le_bytes(*word) == at)
}

#[hata::test]
fn any_range_can_be_read() -> io::Result<()> {
    let mut rng = Rng::with_seed(1);
    for most in [1, 600, 5000, 300_000].repeat(8) {
        let (mut bytes, offset) = (vec![0; rng.usize(..=most)], rng.u64(..HALF - most as u64));
        raw().read_exact_at(&mut bytes, offset)?;
        assert!(is_pattern(&bytes, offset), "{} bytes at {offset}", bytes.len());
    }
    Ok(())
}

#[hata::test]
fn writes_from_many_threads_all_arrive() {
    const STRIPE: usize = 144 * 1024;
    let writers = (0..24).map(|n| {
        thread::spawn(move || -> io::Result<()> {
            let (mut written, mut read) = (vec![0; STRIPE], vec![0; STRIPE]);
            Rng::with_seed(n).fill(&mut written);
            raw().write_all_at(&written, HALF + n * STRIPE as u64)?;
            raw().flush()?;
            raw().read_exact_at(&mut read, HALF + n * STRIPE as u64)?;
            assert!(read == written);
            Ok(())
        })
    });
    writers.collect::<Vec<_>>().into_iter().for_each(|writer| writer.join().unwrap().unwrap());
}

#[hata::test]
fn bad_requests_are_refused() {
    let (disk, mut block) = (raw(), [0; BLOCK]);
    assert_eq!((block::count(), disk.size()), (2, 2 * HALF));
    assert_eq!(kind(Disk::open(2)), ErrorKind::NotFound);
    for offset in [disk.size() - 1, u64::MAX] {
        assert_eq!(kind(disk.read_exact_at(&mut block, offset)), ErrorKind::UnexpectedEof);
    }
    for (len, offset) in [(BLOCK, disk.size()), (BLOCK, HALF + 1), (disk.sector_size() / 2, HALF)] {
        assert_eq!(kind(disk.write_all_at(&block[..len], offset)), ErrorKind::InvalidInput);
    }
    thread::current().interrupt();
    assert_eq!(kind(disk.read_exact_at(&mut block, 0)), ErrorKind::Cancelled);
    disk.read_exact_at(&mut block, 0).unwrap();
}

/// Reads one block into a stack buffer that straddles a page boundary, and checks its surroundings too.
#[inline(never)]
fn read_across_pages(offset: u64) -> io::Result<()> {
    const GUARD: u8 = 0xA5;
    let mut stack = [GUARD; 2 * BLOCK];
    let start = (BLOCK / 2).wrapping_sub(stack.as_ptr().addr()) % BLOCK;
    let outcome = raw().read_exact_at(&mut stack[start..start + BLOCK], offset);
    if outcome.is_ok() {
        assert!(is_block(&stack[start..start + BLOCK], offset));
        stack[start..start + BLOCK].fill(GUARD);
    } else {
        // The device may still be at work on the request. It must not write here, nor to frames that are free.
        let reused = DmaBuffer::new(BLOCK)?;
        while thread::sleep(Duration::from_millis(2)).is_err() {}
        assert!(black_box(&*reused) == [0; BLOCK]);
    }
    assert!(*black_box(&stack) == [GUARD; 2 * BLOCK]);
    outcome
}

#[hata::test]
fn stack_buffers_are_safe_under_freezing_and_interruption() {
    const THREADS: u64 = 500;
    static CANCELLED: AtomicUsize = AtomicUsize::new(0);
    static STOP: AtomicBool = AtomicBool::new(false);
    let freezes = diag::stacks().freezes;
    let read = |n: u64| {
        let mut completed = 0;
        while completed < scale(2, 100) || !STOP.load(Ordering::Relaxed) {
            match read_across_pages(n * BLOCK as u64).map_err(|error| error.kind()) {
                Ok(()) => completed += 1,
                Err(ErrorKind::Cancelled) => _ = CANCELLED.fetch_add(1, Ordering::Relaxed),
                Err(other) => panic!("{other}"),
            }
        }
    };
    let readers: Vec<_> = (0..THREADS).map(|n| thread::spawn(move || read(n))).collect();
    // More than the queues have slots, so that losing one with each interruption would stop them.
    while CANCELLED.load(Ordering::Relaxed) < scale(1500, 50_000) {
        readers.iter().step_by(3).for_each(|reader| reader.thread().interrupt());
        thread::sleep(Duration::from_millis(1)).unwrap();
    }
    STOP.store(true, Ordering::Relaxed);
    readers.into_iter().for_each(|reader| reader.join().unwrap());
    if hata::settings::freeze_delay().is_zero() {
        assert!(diag::stacks().freezes > freezes);
    }
}

/// Nothing else interrupts this machine, so one lost interrupt is a hang. A quick read may be over before its
/// thread parks, but a flush always waits for the interrupt.
#[hata::test(timeout = 300)]
fn no_interrupt_is_lost_when_idle() -> io::Result<()> {
    let (mut rng, mut block) = (Rng::with_seed(2), [0; 512]);
    for _ in 0..scale(400, 100_000) {
        let offset = rng.u64(..HALF / 512) * 512;
        raw().read_exact_at(&mut block, offset)?;
        assert!(is_block(&block, offset));
        raw().flush()?;
        let resume = Instant::now() + Duration::from_nanos(rng.u64(..30_000));
        while Instant::now() < resume {
            spin_loop();
        }
    }
    Ok(())
}

#[hata::test]
fn the_disk_that_is_mounted_refuses_raw_writes() -> io::Result<()> {
    hata::fs::metadata("/")?;
    assert_eq!(kind(Disk::open(0)?.write_all_at(&[0; BLOCK], 0)), ErrorKind::ResourceBusy);
    Ok(())
}

#[hata::test]
fn two_disks_work_at_once() -> io::Result<()> {
    let other = thread::spawn(|| (0..300).try_for_each(|n| Disk::open(0)?.read_exact_at(&mut [0; BLOCK], n * 512)));
    (0..300).try_for_each(|n| read_across_pages(n * BLOCK as u64))?;
    other.join().unwrap()
}
