//! The example `kv`: real clients, power cuts, and damaged logs.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use qemu_tests::*;

use super::{copy_in, extract, fsck, mkfs, mtools, with_drive};

const PORT: u16 = 6379;
const CLIENTS: usize = 8;
/// Small enough to compact every few commits.
const SLACK: &str = "4000";

fn start(machine: Machine) -> Result<(Guest, SocketAddr)> {
    let mut guest = machine.memory(Memory::mib(128)).forward(Forward::tcp(PORT)).boot(&example("kv")?)?;
    guest.wait_for("listening")?;
    guest.address(PORT).map(|address| (guest, address))
}

fn stop(mut guest: Guest, image: &Path) -> Result<()> {
    guest.request_stop();
    guest.expect_exit(130)?;
    fsck(image)
}

fn redis(name: &'static str, address: SocketAddr) -> Result<Command> {
    let mut command = Command::new("timeout");
    command.arg("120").arg(tool(name, "redis-tools")?.get_program()).args([
        "-h",
        "127.0.0.1",
        "-p",
        &address.port().to_string(),
    ]);
    Ok(command)
}

fn connect(address: SocketAddr) -> io::Result<BufReader<TcpStream>> {
    let stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    stream.set_nodelay(true)?;
    Ok(BufReader::new(stream))
}

/// Increments a client's counter, and returns the new value.
fn increment(connection: &mut BufReader<TcpStream>, client: usize) -> Option<u64> {
    connection.get_mut().write_all(format!("INCR counter{client}\r\n").as_bytes()).ok()?;
    let mut line = String::new();
    connection.read_line(&mut line).ok()?;
    line.strip_prefix(':')?.strip_suffix("\r\n")?.parse().ok()
}

/// Each client's counter, found by incrementing it.
fn counters(address: SocketAddr) -> Result<[u64; CLIENTS]> {
    let mut connection = connect(address)?;
    Ok(std::array::from_fn(|client| increment(&mut connection, client).expect("no reply") - 1))
}

/// Increments from every client, telling `acknowledged` of each reply, until there were `count` and `then` has ended
/// the guest.
fn load(address: SocketAddr, count: u64, acknowledged: impl Fn(usize, u64) + Sync, then: impl FnOnce()) -> Result<()> {
    let total = AtomicU64::new(0);
    let connections = (0..CLIENTS).map(|_| connect(address)).collect::<io::Result<Vec<_>>>()?;
    thread::scope(|scope| {
        let run = |(client, mut connection)| {
            let (total, acknowledged) = (&total, &acknowledged);
            scope.spawn(move || {
                while let Some(value) = increment(&mut connection, client) {
                    acknowledged(client, value);
                    total.fetch_add(1, Ordering::Relaxed);
                }
            })
        };
        let clients: Vec<_> = connections.into_iter().enumerate().map(run).collect();
        while total.load(Ordering::Relaxed) < count && !clients.iter().any(|client| client.is_finished()) {
            thread::sleep(Duration::from_micros(300));
        }
        then();
    });
    anyhow::ensure!(total.into_inner() >= count, "the server stopped answering");
    Ok(())
}

#[test]
fn redis_cli_and_redis_benchmark_work_and_the_data_outlives_a_restart() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let image = mkfs(dir.path(), 20_000, "")?;
    let (guest, address) = start(machine().disk(&image))?;
    let cli = |address, command: &str| output_of(redis("redis-cli", address)?.args(command.split('|')));
    let session = [
        ("PING", "PONG\n"),
        ("set|a key|two\r\nlines 機", "OK\n"),
        ("SET|doomed|1", "OK\n"),
        ("INCR|n", "1\n"),
        ("INCR|a key", "ERR value is not an integer or out of range\n\n"),
        ("DEL|doomed|missing", "1\n"),
        ("GET", "ERR wrong number of arguments for 'get' command\n\n"),
        ("FLUSHALL", "ERR unknown command 'flushall'\n\n"),
        ("DBSIZE", "2\n"),
    ];
    for (command, reply) in session {
        assert_eq!(cli(address, command)?, reply, "{command}");
    }
    for pipeline in ["1", "16"] {
        let (status, report, warnings) =
            outcome(redis("redis-benchmark", address)?.args(["-t", "set,get", "-n", "1000", "--csv", "-P", pipeline]))?;
        assert!(
            status == 0 && warnings.is_empty() && report.contains("\"SET\"") && report.contains("\"GET\""),
            "{report}{warnings}"
        );
    }
    let (mut connection, mut replies) = (connect(address)?, String::new());
    connection.get_mut().write_all(b"PING\r\n*1\r\n$99999999999\r\n")?;
    connection.read_to_string(&mut replies)?;
    assert_eq!(replies, "+PONG\r\n-ERR Protocol error: a length is invalid or too large\r\n");
    stop(guest, &image)?;

    let (guest, address) = start(machine().disk(&image))?;
    assert_eq!(cli(address, "MGET|a key|doomed|n")?, "two\r\nlines 機\n\n1\n");
    stop(guest, &image)
}

#[test]
fn no_acknowledged_write_is_lost_when_qemu_is_killed() -> Result<()> {
    let (dir, mut rng) = (tempfile::tempdir()?, fastrand::Rng::with_seed(4));
    let image = mkfs(dir.path(), 4096, "")?;
    let acknowledged = [const { AtomicU64::new(0) }; CLIENTS];
    for kills_left in (0..=scale(8, 200)).rev() {
        let (mut guest, address) = start(machine().disk(&image).args([SLACK]))?;
        for (found, known) in counters(address)?.into_iter().zip(&acknowledged) {
            // One increment may have been durable and not yet acknowledged.
            let known = known.swap(found + 1, Ordering::Relaxed);
            assert!((known..=known + 1).contains(&found), "{known} was acknowledged, and {found} survived");
        }
        if kills_left == 0 {
            return stop(guest, &image);
        }
        load(
            address,
            rng.u64(1..300),
            |client, value| acknowledged[client].store(value, Ordering::Relaxed),
            || guest.kill(),
        )?;
    }
    Ok(())
}

/// A write or a flush in the log of QEMU's `blklogwrites`, which has the format of Linux's `dm-log-writes`.
struct Logged<'a> {
    /// Where the log's next entry starts.
    end: usize,
    offset: usize,
    data: &'a [u8],
    is_flush: bool,
}

fn parse_log(log: &[u8]) -> Vec<Logged<'_>> {
    const SECTOR: usize = 512;
    const FLUSH: usize = 1;
    let number = |at: usize| u64::from_le_bytes(log[at..at + 8].try_into().unwrap()) as usize;
    let (mut entries, mut at) = (Vec::new(), SECTOR);
    while at < log.len() {
        let (offset, len, is_flush) = (number(at) * SECTOR, number(at + 8) * SECTOR, number(at + 16) & FLUSH != 0);
        let Some(data) = log.get(at + SECTOR..at + SECTOR + len) else { break };
        at += SECTOR + len;
        entries.push(Logged { end: at, offset, data, is_flush });
    }
    entries
}

/// A killed QEMU leaves its writes in the host's cache, so that test cannot tell whether they were flushed. This one can.
#[test]
fn no_acknowledged_write_is_lost_when_unflushed_writes_are() -> Result<()> {
    let (dir, mut rng) = (tempfile::tempdir()?, fastrand::Rng::with_seed(5));
    let (image, log) = (mkfs(dir.path(), 4096, "")?, dir.path().join("writes.log"));
    copy_in(&image, "bystander", &[7; 10_000])?;
    let mut durable = fs::read(&image)?;
    fs::write(&log, "")?;
    let files = format!("file.file.filename={},file.log.filename={}", image.display(), log.display());
    let (mut guest, address) =
        start(with_drive(machine(), &format!("file.driver=blklogwrites,{files}")).args([SLACK]))?;
    // With each reply, how long the log was by then.
    let replies = std::sync::Mutex::new(Vec::new());
    let note =
        |client, value| replies.lock().unwrap().push((fs::metadata(&log).unwrap().len() as usize, client, value));
    load(address, scale(100, 400), note, || guest.kill())?;

    let (log, replies) = (fs::read(&log)?, replies.into_inner()?);
    let entries = parse_log(&log);
    let batches: Vec<_> = entries.split_inclusive(|entry| entry.is_flush).collect();
    assert!(batches.len() > 20, "only {} flushes", batches.len());
    for (index, batch) in batches.iter().enumerate() {
        // The power fails just before this batch's flush, and the disk has kept none or some of its sectors.
        let (mut cut, keeps_some) = (durable.clone(), rng.bool());
        for Logged { offset, data, .. } in *batch {
            durable[*offset..][..data.len()].copy_from_slice(data);
            for (at, sector) in (*offset..).step_by(512).zip(data.chunks(512)).filter(|_| keeps_some && rng.bool()) {
                cut[at..at + 512].copy_from_slice(sector);
            }
        }
        if index % scale(batches.len() / 8, 1) != 0 {
            continue;
        }
        fs::write(&image, cut)?;
        let (guest, address) = start(machine().disk(&image))?;
        let found = counters(address)?;
        for &(_, client, value) in replies.iter().filter(|reply| reply.0 < batch[batch.len() - 1].end) {
            assert!(found[client] >= value, "before flush {index}, {value} was acknowledged, and {found:?} survived");
        }
        stop(guest, &image)?;
        assert!(extract(&image)?["/bystander"] == Some(vec![7; 10_000]));
    }
    Ok(())
}

#[test]
fn a_damaged_or_newer_log_is_refused_and_kept() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let image = mkfs(dir.path(), 4096, "")?;
    let (guest, address) = start(machine().disk(&image))?;
    counters(address)?;
    stop(guest, &image)?;
    let good = extract(&image)?.remove("/kv.log").flatten().unwrap();
    for (at, cause) in [(8, "has format 3"), (1024 + 12, "damaged at byte 1024")] {
        let mut bad = good.clone();
        bad[at] ^= 2;
        output_of(mtools("mdel", &image)?.arg("::kv.log"))?;
        copy_in(&image, "kv.log", &bad)?;
        let output = machine().disk(&image).boot(&example("kv")?)?.expect_exit(1)?;
        assert!(output.contains(cause), "{output}");
        assert!(extract(&image)?["/kv.log"] == Some(bad));
    }
    Ok(())
}
