use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use fastrand::Rng;
use hata::fs::{self, File};
use hata::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use hata::time::{Duration, SystemTime};
use hata::{diag, thread};

use crate::kind;

fn names(path: &str) -> io::Result<Vec<String>> {
    fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect()
}

#[hata::test]
fn seeking_gaps_and_set_len_behave_as_in_std() -> io::Result<()> {
    // Old contents in the free clusters must never show through a gap.
    fs::write("stale", vec![0xEE; 50_000])?;
    let mut file = File::options().read(true).write(true).truncate(true).open("stale")?;
    file.write_all(b"hello world")?;
    assert_eq!(file.seek(SeekFrom::End(-5))?, 6);
    file.write_all(b"there")?;
    file.write_all_at(b"!", 20_000)?;
    assert_eq!(file.stream_position()?, 11);
    assert!(fs::read("stale")? == [&b"hello there"[..], &[0; 19_989], b"!"].concat());
    file.set_len(2)?;
    file.set_len(4)?;
    assert_eq!(fs::read("stale")?, b"he\0\0");
    assert_eq!(
        (file.read(&mut [0; 8])?, file.read_at(&mut [0; 8], 1)?, file.read_at(&mut [0; 8], u64::MAX)?),
        (0, 3, 0)
    );
    assert_eq!(kind(file.read_exact_at(&mut [0; 8], 0)), ErrorKind::UnexpectedEof);
    assert_eq!(kind(file.seek(SeekFrom::Current(-12))), ErrorKind::InvalidInput);
    Ok(())
}

#[hata::test]
fn each_mistake_has_its_own_error() -> io::Result<()> {
    use ErrorKind::*;
    fs::create_dir_all("errors/full/inner")?;
    let mut file = File::create("errors/file")?;
    assert_eq!(kind(File::open("errors/none")), NotFound);
    assert_eq!(kind(File::create("errors/none/file")), NotFound);
    assert_eq!(kind(File::create("")), NotFound);
    assert_eq!(kind(File::create_new("errors/FILE")), AlreadyExists);
    assert_eq!(kind(fs::create_dir_all("errors/file")), AlreadyExists);
    assert_eq!(kind(File::open("errors")), IsADirectory);
    assert_eq!(kind(fs::remove_file("errors")), IsADirectory);
    assert_eq!(kind(fs::rename("errors/file", "errors/full")), IsADirectory);
    assert_eq!(kind(File::open("errors/file/below")), NotADirectory);
    assert_eq!(kind(fs::read_dir("errors/file")), NotADirectory);
    assert_eq!(kind(fs::remove_dir("errors/full")), DirectoryNotEmpty);
    assert_eq!(kind(fs::rename("errors", "ERRORS/full/moved")), InvalidInput);
    assert_eq!(kind(fs::remove_dir_all("/")), InvalidInput);
    assert_eq!(kind(fs::copy("errors/file", "errors/./FILE")), InvalidInput);
    assert_eq!(kind(File::options().read(true).create(true).open("errors/new")), InvalidInput);
    for name in ["a:b", "a?", "tab\t", "dot.", &"x".repeat(256)] {
        assert_eq!(kind(File::create(format!("errors/{name}"))), InvalidFilename, "{name}");
    }
    assert_eq!(kind(file.read(&mut [0])), PermissionDenied);
    assert_eq!(kind(File::open("errors/file")?.write(b"x")), PermissionDenied);
    assert_eq!(kind(file.set_len(1 << 32)), FileTooLarge);
    assert_eq!(kind(file.set_len(1 << 31)), StorageFull);
    assert_eq!((names("errors")?, file.metadata()?.len()), (vec!["file".into(), "full".into()], 0));
    fs::remove_dir_all("errors")?;
    assert!(!fs::exists("errors")?);
    Ok(())
}

#[hata::test]
fn names_keep_their_spelling_and_ignore_case() -> io::Result<()> {
    fs::create_dir("names")?;
    let spelled = ["README", "x".repeat(255).leak(), "Ärger 機 🧵.txt"];
    spelled.iter().try_for_each(|name| fs::write(format!("names/{name}"), name))?;
    assert_eq!(names("names")?, spelled);
    assert_eq!(fs::read_to_string("/NAMES//äRGER 機 🧵.TXT")?, spelled[2]);
    fs::rename("names/README", "names/ReadMe")?;
    assert_eq!((&*names("names")?[0], &*fs::read_to_string("names/readme")?), ("ReadMe", "README"));
    Ok(())
}

#[hata::test]
fn an_open_file_outlives_its_name() -> io::Result<()> {
    let (mut replaced, mut moved) = (File::create_new("old")?, File::create_new("new")?);
    replaced.write_all(b"old")?;
    moved.write_all(b"new")?;
    fs::rename("new", "old")?;
    replaced.write_all(b" and unnamed")?;
    moved.write_all(b" and moved")?;
    assert_eq!(fs::read("old")?, b"new and moved");
    fs::remove_file("old")?;
    fs::write("old", "a third file")?;
    for (mut file, expected) in [(replaced, "old and unnamed"), (moved, "new and moved")] {
        let mut text = String::new();
        file.sync_all()?;
        file.rewind()?;
        file.read_to_string(&mut text)?;
        assert_eq!(text, expected);
    }
    assert_eq!(fs::read("old")?, b"a third file");
    Ok(())
}

#[hata::test]
fn appends_from_many_threads_never_overlap() -> io::Result<()> {
    let append = |n: usize| {
        let mut file = File::options().append(true).create(true).open("journal")?;
        (0..40).try_for_each(|line| file.write_all(format!("{n} {line}\r\n").as_bytes()))
    };
    let writers: Vec<_> = (0..50).map(|n| thread::spawn(move || append(n))).collect();
    writers.into_iter().try_for_each(|writer| writer.join().unwrap())?;
    let mut next = [0; 50];
    for line in BufReader::new(File::open("journal")?).lines() {
        let numbers: Vec<usize> = line?.split(' ').map(|word| word.parse().unwrap()).collect();
        assert_eq!(numbers[1], next[numbers[0]]);
        next[numbers[0]] += 1;
    }
    assert_eq!(next, [40; 50]);
    Ok(())
}

#[hata::test]
fn a_file_has_the_time_of_its_last_write() -> io::Result<()> {
    let before = SystemTime::now() - Duration::from_secs(2);
    let mut writer = BufWriter::new(File::create("stamped")?);
    write!(writer, "{}", 42)?;
    drop(writer);
    let metadata = fs::metadata("stamped")?;
    assert_eq!((metadata.len(), metadata.is_file()), (2, true));
    for time in [metadata.created()?, metadata.modified()?] {
        assert!((before..=SystemTime::now()).contains(&time));
    }
    Ok(())
}

#[hata::test]
fn an_interrupted_thread_stops_reading_and_writing() -> io::Result<()> {
    let mut file = File::create_new("interrupted")?;
    file.write_all(b"kept")?;
    let interrupted = || thread::current().interrupt();
    interrupted();
    assert_eq!(kind(file.write_all(b"more")), ErrorKind::Cancelled);
    interrupted();
    assert_eq!(kind(fs::write("interrupted", "other")), ErrorKind::Cancelled);
    interrupted();
    assert_eq!(kind(io::copy(&mut File::open("interrupted")?, &mut Vec::new())), ErrorKind::Cancelled);
    interrupted();
    file.sync_all()?;
    assert!(thread::interrupted(), "a sync runs to its end and leaves the flag");
    assert_eq!(fs::read("interrupted")?, b"kept");
    Ok(())
}

/// On the smallest machine the file is several times the size of the cache.
#[hata::test]
fn the_cache_is_bounded_and_loses_nothing() -> io::Result<()> {
    const CHUNK: usize = 100_000;
    const THREADS: u64 = 4;
    const CHUNKS_EACH: u64 = 30;
    let before = diag::memory();
    let mut chunk = vec![0; CHUNK];
    Rng::with_seed(3).fill(&mut chunk);
    let work = move |n: u64| -> io::Result<()> {
        let (file, mut chunk, mut read) = (File::create_new(format!("large {n}"))?, chunk, vec![0; CHUNK]);
        for is_reading in [false, true] {
            for index in 0..CHUNKS_EACH {
                chunk.iter_mut().step_by(500).for_each(|byte| *byte = (n * CHUNKS_EACH + index) as u8);
                if is_reading {
                    file.read_exact_at(&mut read, index * CHUNK as u64)?;
                    assert!(read == chunk);
                } else {
                    file.write_all_at(&chunk, index * CHUNK as u64)?;
                }
            }
        }
        fs::remove_file(format!("large {n}"))
    };
    let workers: Vec<_> =
        (0..THREADS).map(|n| (work.clone(), n)).map(|(work, n)| thread::spawn(move || work(n))).collect();
    workers.into_iter().try_for_each(|worker| worker.join().unwrap())?;
    let grown = before.free_bytes.saturating_sub(diag::memory().free_bytes);
    assert!(grown < before.total_bytes / 16 + (4 << 20), "{grown} bytes are still in use");
    Ok(())
}
