//! The guest's side of the host's storage tests. The first argument says what to do.

#![no_std]
#![no_main]

extern crate alloc;

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};

use guest_tests::workload::{Step, plan};
use hata::block::Disk;
use hata::fs::{self, File};
use hata::io::{self, Read, Write};
use hata::time::{Duration, SystemTime, UNIX_EPOCH};
use hata::{env, println, thread};

#[hata::main]
fn main() -> io::Result<()> {
    let args: Vec<String> = env::args().skip(1).map(|arg| arg.to_string()).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["workload", threads, count] => workload(threads.parse().unwrap(), count.parse().unwrap()),
        ["script", ref commands @ ..] => {
            commands.iter().for_each(|command| report(command));
            Ok(())
        }
        _ => panic!("unknown arguments {args:?}"),
    }
}

/// Syncs only where the steps say so: the rest is left to the exit.
fn workload(threads: u64, count: usize) -> io::Result<()> {
    let run = move |thread| plan(thread, count).0.into_iter().try_for_each(perform);
    let workers: Vec<_> = (0..threads).map(|n| thread::spawn(move || run(n))).collect();
    workers.into_iter().try_for_each(|worker| worker.join().unwrap())
}

fn perform(step: Step) -> io::Result<()> {
    let open = |path| File::options().write(true).open(path);
    match step {
        Step::MakeDir(path) => fs::create_dir_all(path),
        Step::Write(path, bytes) => fs::write(path, bytes),
        Step::Append(path, bytes) => File::options().append(true).open(path)?.write_all(&bytes),
        Step::WriteAt(path, offset, bytes) => open(path)?.write_all_at(&bytes, offset as u64),
        Step::SetLen(path, len) => open(path)?.set_len(len as u64),
        Step::Sync(path) => open(path)?.sync_all(),
        Step::Rename(from, to) => fs::rename(from, to),
        Step::Remove(path) => fs::remove_file(path),
        Step::Expect(path, bytes) => fs::read(&path).map(|read| assert!(read == bytes, "{path} differs")),
    }
}

/// Prints the command with its result or error.
fn report(command: &str) {
    match command_result(command.split_once(' ').unwrap_or((command, ""))) {
        Ok(text) => println!("{command}: ok {text}"),
        Err(error) => println!("{command}: {error:?}"),
    }
}

fn command_result(command: (&str, &str)) -> io::Result<String> {
    let done = |()| String::new();
    match command {
        ("read", path) => fs::read(path).map(|bytes| bytes.len().to_string()),
        ("write", path) => fs::write(path, path).map(done),
        ("sync", path) => File::open(path)?.sync_all().map(done),
        ("remove", path) => fs::remove_file(path).map(done),
        ("fill", path) => {
            let mut file = File::create(path)?;
            core::iter::repeat(()).try_for_each(|()| file.write_all(&[1; 3000])).map(done)
        }
        ("raw-read", offset) => Disk::open(0)?.read_exact_at(&mut [0; 4096], offset.parse().unwrap()).map(done),
        ("raw-write", offset) => Disk::open(0)?.write_all_at(&[0; 4096], offset.parse().unwrap()).map(done),
        ("raw-flush", _) => Disk::open(0)?.flush().map(done),
        ("shape", _) => Disk::open(0).map(|disk| format!("{} queues of {}", disk.queues(), disk.sector_size())),
        ("time", _) => Ok(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs().to_string()),
        ("overtake", _) => overtake(),
        ("wait", _) => thread::sleep(Duration::from_secs(3600)).map(done).map_err(Into::into),
        _ => panic!("unknown command {command:?}"),
    }
}

/// On a throttled disk: reads the cached file `quick` while another thread waits for the disk in `slow`.
fn overtake() -> io::Result<String> {
    let (mut slow, quick) = (File::open("slow")?, fs::read("quick")?);
    let reader = thread::spawn(move || slow.read(&mut vec![0; 16 << 20]));
    thread::sleep(Duration::from_millis(100))?;
    assert!(fs::read("quick")? == quick && !reader.is_finished());
    reader.thread().interrupt();
    Ok(format!("{:?}", reader.join().unwrap()))
}
