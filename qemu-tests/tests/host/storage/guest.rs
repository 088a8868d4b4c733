//! The kernel's disks and files, seen from outside.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use qemu_tests::*;

use super::{Tree, assert_same, copy_in, extract, fsck, mkfs, noise, with_drive, workload};

fn boot(machine: Machine, commands: &[&str]) -> Result<Guest> {
    machine.nic(Nic::None).args(["script"]).args(commands.iter().copied()).boot(&example("disk")?)
}

/// Runs the guest's commands in order. The answer to each must contain the text beside it.
fn script(machine: Machine, lines: &[(&str, &str)]) -> Result<String> {
    let mut guest = boot(machine, &lines.iter().map(|line| line.0).collect::<Vec<_>>())?;
    for (command, expected) in lines {
        let answer = guest.wait_for(&format!("{command}: "))?;
        assert!(answer.contains(expected), "{answer:?} does not say {expected:?}");
    }
    guest.expect_exit(0)
}

#[test]
fn a_random_workload_from_200_threads_matches_the_model() -> Result<()> {
    const THREADS: u64 = 200;
    let (dir, count) = (tempfile::tempdir()?, scale(12, 200));
    let image = mkfs(dir.path(), 80_000, "-F 32")?;
    // A cache of 4 MiB, and so a dirty limit of 1 MiB, keeps eviction and write-back busy.
    let machine = machine().memory(Memory::mib(scale(64, 512))).disk(&image).timeout(Duration::from_secs(600));
    machine
        .args(["workload".into(), THREADS.to_string(), count.to_string()])
        .boot(&example("disk")?)?
        .expect_exit(0)?;
    fsck(&image)?;
    assert_same(&extract(&image)?, &(0..THREADS).flat_map(|thread| workload::plan(thread, count).1).collect());
    Ok(())
}

fn only(name: &str) -> Tree {
    Tree::from([(format!("/{name}"), Some(name.into()))])
}

#[test]
fn ctrl_c_writes_out_what_was_not_synced() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let image = mkfs(dir.path(), 2048, "")?;
    let mut guest = boot(machine().disk(&image), &["write unsynced", "wait"])?;
    guest.wait_for("write unsynced: ok")?;
    guest.request_stop();
    guest.expect_exit(130)?;
    fsck(&image)?;
    assert_same(&extract(&image)?, &only("unsynced"));
    Ok(())
}

#[test]
fn a_change_reaches_the_disk_by_itself() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let image = mkfs(dir.path(), 2048, "")?;
    let mut guest = boot(machine().disk(&image), &["write unsynced", "wait"])?;
    guest.wait_for("write unsynced: ok")?;
    let arrived = (0..600).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        extract(&image).is_ok_and(|tree| tree == only("unsynced"))
    });
    assert!(arrived);
    Ok(())
}

#[test]
fn a_missing_unformatted_truncated_or_corrupt_disk_says_so_and_is_left_alone() -> Result<()> {
    script(machine(), &[("read a", "no disk 0")])?;
    let dir = tempfile::tempdir()?;
    let image = mkfs(dir.path(), 2200, "-F 16 -s 1 -R 1 -a")?;
    copy_in(&image, "a", &[1; 2000])?;
    let good = fs::read(&image)?;
    let mut looped = good.clone();
    looped[512 + 2 * 3] = 2;
    for (bytes, cause) in [(vec![0; 1 << 20], "no FAT"), (good[..1 << 20].into(), "truncated"), (looped, "cycle")] {
        fs::write(&image, &bytes)?;
        script(machine().disk(&image), &[("read a", cause), ("write b", cause), ("remove a", cause)])?;
        assert!(fs::read(&image)? == bytes);
    }
    Ok(())
}

#[test]
fn a_full_disk_says_so_and_stays_clean() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let image = mkfs(dir.path(), 512, "")?;
    let lines =
        [("fill a", "StorageFull"), ("sync a", "ok"), ("fill b", "full"), ("remove a", "ok"), ("fill c", "full")];
    script(machine().disk(&image), &lines)?;
    fsck(&image)?;
    assert!(extract(&image)?["/c"].as_ref().unwrap().len() > 450_000);
    Ok(())
}

#[test]
fn a_read_only_disk_is_read_and_refuses_writes() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let image = mkfs(dir.path(), 2048, "")?;
    copy_in(&image, "a", b"text")?;
    let machine = with_drive(machine(), &format!("readonly=on,file.filename={}", image.display()));
    let refused = "ReadOnlyFilesystem";
    script(machine, &[("raw-write 0", refused), ("read a", "ok 4"), ("sync a", "ok"), ("write b", refused)]).map(drop)
}

/// A machine whose disk fails each request of the kind `io` that touches `sector`, or with -1 any sector.
fn failing(image: &Path, io: &str, sector: i64) -> Machine {
    let rule = [("event", "none"), ("iotype", io), ("errno", "5"), ("sector", &sector.to_string())];
    let rule: String = rule.iter().map(|(key, value)| format!(",file.inject-error.0.{key}={value}")).collect();
    with_drive(machine(), &format!("file.driver=blkdebug,file.image.filename={}{rule}", image.display()))
}

#[test]
fn device_errors_reach_the_caller() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let image = mkfs(dir.path(), 2048, "")?;
    copy_in(&image, "good", &[1; 100_000])?;
    copy_in(&image, "bad", &[2; 100_000])?;
    let before = fs::read(&image)?;
    let bad = before.chunks(512).position(|sector| sector == [2; 512]).unwrap() as i64 + 100;

    let raw_read = format!("raw-read {}", bad * 512);
    let lines = [(&*raw_read, "failed to read"), ("read bad", "failed to read"), ("read good", "ok 100000")];
    script(failing(&image, "read", bad), &lines)?;
    let lines = [("raw-write 0", "failed to write"), ("write a", "failed to write"), ("read good", "ok")];
    let output = script(failing(&image, "write", -1), &[&lines[..], &[("write b", "after a disk error")]].concat())?;
    assert!(output.contains("may be lost"), "{output}");
    assert!(fs::read(&image)? == before);
    script(failing(&image, "flush", -1), &[("write a", "failed to flush"), ("sync good", "stopped after an error")])?;
    assert_eq!(extract(&image)?.len(), 2);
    Ok(())
}

#[test]
fn a_reader_does_not_wait_for_the_io_of_another_file() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let image = mkfs(dir.path(), 20_000, "")?;
    copy_in(&image, "quick", b"text")?;
    copy_in(&image, "slow", &vec![1; 16 << 20])?;
    // The slow file would take a minute.
    let machine =
        with_drive(machine().smp(1), &format!("throttling.bps-read=250000,file.filename={}", image.display()));
    script(machine, &[("overtake", "ok Err(cancelled")]).map(drop)
}

#[test]
fn each_core_gets_a_queue_and_the_clock_is_the_hosts() -> Result<()> {
    let dir = tempfile::tempdir()?;
    fs::write(dir.path().join("a"), "from a folder")?;
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).map(|since| since.as_secs());
    let before = now()?;
    let output = script(
        machine().smp(3).disk(dir.path()),
        &[("shape", "3 queues of 512"), ("read a", "ok 13"), ("time", "ok")],
    )?;
    let seconds: u64 = output.split_whitespace().last().unwrap().parse()?;
    assert!((before - 2..=now()?).contains(&seconds), "{seconds} is not near {before}");
    Ok(())
}

#[test]
fn a_disk_and_a_card_on_one_interrupt_line_both_keep_working() -> Result<()> {
    const BLOCKS: usize = 300;
    let dir = tempfile::tempdir()?;
    let (image, bytes) = (dir.path().join("disk.img"), noise(&mut fastrand::Rng::with_seed(7), BLOCKS * 4096));
    fs::write(&image, &bytes)?;
    // The card is in slot 1, and slots that are four apart have the same line. With vectors, MSI-X takes its place.
    for (nic, vectors) in [(Nic::E1000, 0), (Nic::Virtio, 0), (Nic::Virtio, 4)] {
        let drive = format!("if=none,id=disk,format=raw,file.filename={}", image.display());
        let disk = format!("virtio-blk-pci,drive=disk,addr=5,vectors={vectors}");
        let machine = machine().nic(nic).forward(Forward::tcp(80)).qemu_args(["-drive", &drive, "-device", &disk]);
        let machine = machine.qemu_args(["-global", &format!("virtio-net-pci.vectors={vectors}")]);
        let mut guest = machine.args(["100"]).boot(&example("demo")?)?;
        guest.wait_for("listening")?;
        let (out, blocks) = (tempfile::tempdir()?, format!("http://{}/block/[0-{}]", guest.address(80)?, BLOCKS - 1));
        let options = ["-sSf", "-m", "60", "--noproxy", "*", "--parallel", "--parallel-max", "16", "-o", "#1", &blocks];
        output_of(tool("curl", "curl")?.args(options).current_dir(out.path()))?;
        for (number, block) in bytes.chunks(4096).enumerate() {
            assert!(fs::read(out.path().join(number.to_string()))? == block, "block {number} differs on {nic:?}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "takes the minute that the driver waits"]
fn a_silent_disk_times_out() -> Result<()> {
    let dir = tempfile::tempdir()?;
    // After one block, this limit holds the next back for an hour.
    let drive = format!("throttling.bps-read=1,file.filename={}", mkfs(dir.path(), 2048, "")?.display());
    let machine = with_drive(machine().smp(1).timeout(Duration::from_secs(120)), &drive);
    let mut guest = boot(machine, &["raw-read 0", "raw-read 4096", "raw-flush"])?;
    guest.wait_for("TimedOut")?;
    guest.wait_for("raw-flush: the disk has not answered").map(drop)
}

#[test]
fn the_edu_driver_computes_and_copies() -> Result<()> {
    let output = output_of(cargo_hata()?.args(["run", "--example", "edu", "--timeout", "60"]))?;
    assert_eq!(output, "12! = 479001600\nby DMA: there and back again\n");
    Ok(())
}
