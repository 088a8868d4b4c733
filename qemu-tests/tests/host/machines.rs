//! The kernel on different machines: boot paths, cores, RAM and clocks.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};
use std::{fs, thread};

use qemu_tests::*;
use rustix::process::{Pid, Signal, kill_process};

fn four_cores_run_and_take_timer_interrupts(boot: Boot) -> Result<()> {
    for memory in [Memory::mib(256), Memory::gib(6)] {
        let machine = machine().boot_by(boot).smp(4).memory(memory).args(["cores"]);
        let out = machine.boot(&example("probe")?)?.expect_exit(0)?;
        assert!(out.ends_with("4 cores ran threads and preempted them\n"), "{memory}: {out}");
    }
    Ok(())
}

#[test]
fn direct_boot_starts_every_core() -> Result<()> {
    four_cores_run_and_take_timer_interrupts(Boot::Direct)
}

#[test]
fn bios_boot_starts_every_core() -> Result<()> {
    four_cores_run_and_take_timer_interrupts(Boot::Bios)
}

#[test]
fn uefi_boot_starts_every_core() -> Result<()> {
    four_cores_run_and_take_timer_interrupts(Boot::Uefi)
}

#[test]
fn the_least_ram_that_the_runner_allows_is_enough() -> Result<()> {
    for (boot, mib) in [(Boot::Direct, 32), (Boot::Bios, 32), (Boot::Uefi, 128)] {
        machine().boot_by(boot).memory(Memory::mib(mib)).args(["cores"]).boot(&example("probe")?)?.expect_exit(0)?;
    }
    Ok(())
}

#[test]
fn ram_above_4_gib_is_counted_and_reaches_the_disk_and_the_network() -> Result<()> {
    /// What the firmware, the image and the kernel's tables may take.
    const OVERHEAD_BYTES: u64 = 16 << 20;
    const PIECE_BYTES: usize = 64 << 10;
    let data: Vec<u8> = (0..PIECE_BYTES as u32).flat_map(u32::to_le_bytes).collect();
    for (kind, gib) in ["pc", "q35"].into_iter().flat_map(|kind| [3, 4, 8].map(|gib| (kind, gib))) {
        let disk = tempfile::NamedTempFile::new()?;
        disk.as_file().set_len(data.len() as u64)?;
        let machine = machine().qemu_args(["-machine", kind]).memory(Memory::gib(gib)).disk(disk.path());
        let mut guest = machine.forward(Forward::tcp(7)).args(["ram"]).boot(&example("probe")?)?;
        let counted: u64 = guest.wait_for("ram ")?["ram ".len()..].parse()?;
        assert!(((gib << 30) - OVERHEAD_BYTES..gib << 30).contains(&counted), "{kind}, {gib} GiB: {counted}");

        guest.wait_for("listening")?;
        let mut client = TcpStream::connect(guest.address(7)?)?;
        client.set_read_timeout(Some(Duration::from_secs(60)))?;
        for piece in data.chunks(PIECE_BYTES) {
            let mut echo = vec![0; PIECE_BYTES];
            client.write_all(piece)?;
            client.read_exact(&mut echo)?;
            assert!(echo == piece, "{kind}, {gib} GiB: the echo differs");
        }
        drop(client);
        guest.expect_exit(0)?;
        assert!(fs::read(&disk)? == data, "{kind}, {gib} GiB: the disk differs");
    }
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn an_idle_guest_uses_under_two_percent_of_a_core() -> Result<()> {
    const SECONDS: u64 = 3;
    /// Linux reports CPU time in hundredths of a second, in these fields.
    const USER_AND_SYSTEM: std::ops::Range<usize> = 11..13;
    let mut guest = machine().smp(4).args(["idle"]).boot(&example("probe")?)?;
    guest.wait_for("idle")?;
    let used = || -> u64 {
        let fields = process_status(&guest.id().to_string()).expect("QEMU runs");
        fields[USER_AND_SYSTEM].iter().map(|field| field.parse::<u64>().unwrap()).sum()
    };
    // Let the start-up threads freeze first.
    thread::sleep(Duration::from_millis(500));
    let before = used();
    thread::sleep(Duration::from_secs(SECONDS));
    let hundredths = used() - before;
    assert!(hundredths < 2 * SECONDS, "QEMU used {hundredths}0 ms in {SECONDS} s");
    Ok(())
}

/// Compares the rate of the guest's clock with the host's.
fn assert_keeps_time(mut guest: Guest) -> Result<()> {
    let (start, mut readings) = (Instant::now(), Vec::new());
    let mut first = None;
    loop {
        let guest_time: f64 = guest.wait_for("time ")?["time ".len()..].parse()?;
        readings.push((start.elapsed().as_secs_f64(), guest_time));
        if guest_time - *first.get_or_insert(guest_time) > scale(3.0, 10.0) {
            break;
        }
    }
    // A busy host only ever delays a line, so take the least delayed one from each end.
    let promptest = |part: &[(f64, f64)]| *part.iter().min_by(|a, b| (a.0 - a.1).total_cmp(&(b.0 - b.1))).unwrap();
    let third = readings.len() / 3;
    let (early, late) = (promptest(&readings[..third]), promptest(&readings[2 * third..]));
    let rate = (late.1 - early.1) / (late.0 - early.0);
    assert!((rate - 1.0).abs() < 0.02, "the guest's clock runs at {rate} times the host's");
    Ok(())
}

#[test]
fn the_clock_keeps_time_with_and_without_a_pit() -> Result<()> {
    let (program, machine) = (example("probe")?, machine().args(["clock"]));
    let (with, without) = (machine.boot(&program)?, machine.qemu_args(["-machine", "pit=off"]).boot(&program)?);
    let other = thread::spawn(|| assert_keeps_time(without));
    assert_keeps_time(with).and(other.join().unwrap())
}

#[test]
fn the_clock_keeps_time_after_pauses_during_boot() -> Result<()> {
    let mut guest = machine().args(["clock"]).boot(&example("probe")?)?;
    let qemu = Pid::from_raw(guest.id().try_into()?).unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    // Each stretch is shorter than the calibration, so that several pauses fall inside it.
    while !guest.output().contains("time ") {
        assert!(Instant::now() < deadline, "the guest did not start");
        for signal in [Signal::STOP, Signal::CONT] {
            kill_process(qemu, signal)?;
            thread::sleep(Duration::from_millis(2));
        }
    }
    assert_keeps_time(guest)
}
