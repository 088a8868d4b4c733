//! The file system outlives callers that run out of heap or stack.

use alloc::{format, vec};
use core::hint::black_box;

use guest_tests::{at_depth, hoard};
use hata::fs::{self, File};
use hata::io::{self, ErrorKind};
use hata::thread::{Builder, JoinError, StopCause};

use crate::kind;

#[hata::test(alone)]
fn with_the_heap_full_paths_are_refused_and_open_files_go_on() -> io::Result<()> {
    const PIECES: u8 = 100;
    let (file, mut piece) = (File::create_new("/written in a famine")?, vec![0; 50_000]);
    let offset = |index: u8| u64::from(index) * 50_000;
    let ballast = hoard(0);
    assert_eq!(kind(File::create("/refused")), ErrorKind::OutOfMemory);
    for index in 0..PIECES {
        piece.fill(index);
        file.write_all_at(&piece, offset(index))?;
    }
    file.sync_all()?;
    for index in 0..PIECES {
        file.read_exact_at(&mut piece, offset(index))?;
        assert!(piece.iter().all(|&byte| byte == index));
    }
    drop((file, ballast));
    fs::remove_file("/written in a famine")
}

#[hata::test(alone)]
fn a_thread_that_overflows_between_file_calls_leaves_the_volume_usable() -> io::Result<()> {
    fn descend(path: &str) -> io::Result<()> {
        fs::write(path, path)?;
        fs::read(path)?;
        black_box(at_depth(100, &mut || descend(path)))
    }
    for step in 0..8 {
        let path = format!("/diver {step}");
        let diver = Builder::new().stack_size(64 << 10);
        let diver = diver.spawn(move || at_depth((54 << 10) + 48 * step, &mut || descend(&path)))?;
        assert!(matches!(diver.join(), Err(JoinError::Stopped(StopCause::Overflow))));
        fs::write("/survivor", b"still here")?;
        assert_eq!(fs::read("/survivor")?, b"still here");
    }
    Ok(())
}
