//! A virtqueue's fence holds against a device on another host thread, also where QEMU leaves fences out.

use std::sync::atomic::{AtomicU16, AtomicU32, Ordering::*};
use std::time::{Duration, Instant};
use std::{hint, ptr, thread};

use qemu_tests::*;
use rustix::mm::{MapFlags, ProtFlags, mmap};

const RAM_MIB: u64 = 32;
const NO_INTERRUPT: u16 = 1;
/// Where a ring keeps its index, after its flags.
const INDEX: usize = 2;

/// The race can go wrong only while the host runs both sides at once, so a busy host makes this weaker, never flaky.
#[test]
fn no_interrupt_is_lost_on_one_emulated_core() -> Result<()> {
    let ram = tempfile::NamedTempFile::new()?;
    ram.as_file().set_len(RAM_MIB << 20)?;
    let backend = format!("memory-backend-file,id=ram,size={RAM_MIB}M,share=on,mem-path={}", ram.path().display());
    let machine = machine().smp(1).memory(Memory::mib(RAM_MIB)).args(["fence"]);
    let mut guest =
        machine.qemu_args(["-object", &backend, "-machine", "memory-backend=ram"]).boot(&example("probe")?)?;
    let addresses: Vec<usize> = guest.wait_for("racing")?.split(' ').flat_map(str::parse).collect();
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new and stays, and the guest named aligned words inside it.
    let ([start, looked, verdict], flags, used) = unsafe {
        let base = mmap(ptr::null_mut(), (RAM_MIB << 20) as usize, access, MapFlags::SHARED, &ram, 0)?;
        let half_word = |address| &*base.byte_add(address).cast::<AtomicU16>();
        (
            &*base.byte_add(addresses[0]).cast::<[AtomicU32; 3]>(),
            half_word(addresses[1]),
            half_word(addresses[2] + INDEX),
        )
    };

    let (began, mut rng) = (Instant::now(), fastrand::Rng::with_seed(1));
    for round in (1..).take_while(|_| began.elapsed() < Duration::from_secs(scale(1, 20))) {
        used.store(0, Relaxed);
        start.store(round, Release);
        (0..rng.u8(..20)).for_each(|step| _ = hint::black_box(step));
        used.swap(1, SeqCst);
        let interrupts = flags.load(SeqCst) != NO_INTERRUPT;
        looked.store(round, Release);
        while verdict.load(Acquire) / 2 != round {
            assert!(began.elapsed() < Duration::from_secs(120), "the guest stopped answering");
            thread::yield_now();
        }
        let would_sleep = verdict.load(Acquire) % 2 == 1;
        assert!(interrupts || !would_sleep, "in round {round} the driver slept, and the device did not interrupt");
    }
    Ok(())
}
