//! A random file workload with its expected result. The guest performs it, and the host includes this file to learn
//! what the disk should then hold.

extern crate alloc;

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use fastrand::Rng;

/// How many directories the threads share.
const DIRECTORIES: u64 = 7;

/// One call of `hata::fs`.
#[allow(missing_docs, reason = "each is named after its call")]
pub enum Step {
    MakeDir(String),
    Write(String, Vec<u8>),
    Append(String, Vec<u8>),
    WriteAt(String, usize, Vec<u8>),
    SetLen(String, usize),
    Sync(String),
    Rename(String, String),
    Remove(String),
    /// Read the file, which must hold this.
    Expect(String, Vec<u8>),
}

/// Paths, each with a file's contents or `None` for a directory.
pub type Tree = BTreeMap<String, Option<Vec<u8>>>;

/// One thread's steps, and what they leave. Threads share directories but no files, so their order does not matter.
pub fn plan(thread: u64, count: usize) -> (Vec<Step>, Tree) {
    let mut rng = Rng::with_seed(thread);
    let shared = format!("/shared {}", thread % DIRECTORIES);
    let own = format!("{shared}/Größe {thread}");
    let (mut steps, mut files) = (vec![Step::MakeDir(own.clone())], BTreeMap::<String, Vec<u8>>::new());
    for _ in 0..count {
        let mut name =
            || format!("{}/{thread}-{}.dat", [&shared, &own][rng.usize(..2)], "long".repeat(rng.usize(..3) * 3));
        let (path, other) = (name(), name());
        let mut bytes = vec![0; rng.usize(1..[100, 9000][thread as usize % 2])];
        rng.fill(&mut bytes);
        let place = rng.usize(..12_000);
        let (Some(contents), choice @ 0..8) = (files.get_mut(&path), rng.u8(..9)) else {
            files.insert(path.clone(), bytes.clone());
            steps.push(Step::Write(path, bytes));
            continue;
        };
        steps.push(match choice {
            0 | 1 => {
                contents.extend(&bytes);
                Step::Append(path, bytes)
            }
            2 => {
                contents.resize(contents.len().max(place + bytes.len()), 0);
                contents[place..place + bytes.len()].copy_from_slice(&bytes);
                Step::WriteAt(path, place, bytes)
            }
            3 => {
                contents.resize(place, 0);
                Step::SetLen(path, place)
            }
            4 => Step::Sync(path),
            5 => Step::Expect(path, contents.clone()),
            6 => {
                let moved = files.remove(&path).unwrap_or_default();
                files.insert(other.clone(), moved);
                Step::Rename(path, other)
            }
            _ => {
                files.remove(&path);
                Step::Remove(path)
            }
        });
    }
    let files = files.into_iter().map(|(path, contents)| (path, Some(contents)));
    (steps, files.chain([(shared, None), (own, None)]).collect())
}
