//! The log: a header, then one checksummed frame for each commit. `docs/storage.md` describes the format.

use alloc::format;
use alloc::vec::Vec;

use hata::fs::{self, File};
use hata::io::{self, ErrorKind};
use hata::time::{SystemTime, UNIX_EPOCH};

const PATH: &str = "/kv.log";
const NEXT_PATH: &str = "/kv.new";
const MAGIC: &[u8; 8] = b"hata-kv\n";
const VERSION: u32 = 1;
/// Frames start on multiples of this, so that no commit shares a sector with an earlier one.
const ALIGN: usize = 512;
/// The file grows by this many zeros at a time. A commit that leaves its size alone takes one flush, not two.
const GROWTH: u64 = 256 << 10;
/// A record and a frame each begin with two 32-bit numbers.
const HEAD: usize = 8;
/// In place of a value's length.
const DELETED: u32 = u32::MAX;

pub struct Log {
    file: File,
    /// Where the next frame goes.
    end: u64,
    /// Goes into each checksum, so that no value that a client stores can pass for a frame.
    salt: u32,
}

pub fn record_len(key: &[u8], value: &[u8]) -> u64 {
    (HEAD + key.len() + value.len()) as u64
}

fn head(first: u32, second: u32) -> [u8; HEAD] {
    (u64::from(second) << u32::BITS | u64::from(first)).to_le_bytes()
}

fn split_head(bytes: &[u8]) -> Option<(u32, u32, &[u8])> {
    let (head, rest) = bytes.split_first_chunk()?;
    let both = u64::from_le_bytes(*head);
    Some((both as u32, (both >> u32::BITS) as u32, rest))
}

pub fn encode(records: &mut Vec<u8>, key: &[u8], value: Option<&[u8]>) {
    records.extend_from_slice(&head(key.len() as u32, value.map_or(DELETED, |value| value.len() as u32)));
    records.extend_from_slice(key);
    records.extend_from_slice(value.unwrap_or_default());
}

fn decode(mut records: &[u8], apply: &mut impl FnMut(&[u8], Option<&[u8]>)) -> Option<()> {
    while !records.is_empty() {
        let (key_len, value_len, rest) = split_head(records)?;
        let (key, rest) = rest.split_at_checked(key_len as usize)?;
        let (value, rest) = rest.split_at_checked(if value_len == DELETED { 0 } else { value_len as usize })?;
        apply(key, (value_len != DELETED).then_some(value));
        records = rest;
    }
    Some(())
}

fn checksum(salt: u32, offset: usize, records: &[u8]) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    crc.update(&head(salt, offset as u32));
    crc.update(records);
    crc.finalize()
}

/// The records of the frame at `offset`, if a whole one is there.
fn frame_at(log: &[u8], salt: u32, offset: usize) -> Option<&[u8]> {
    let (len, sum, rest) = split_head(log.get(offset..)?)?;
    rest.get(..(len as usize).checked_sub(HEAD)?).filter(|records| checksum(salt, offset, records) == sum)
}

/// Passes every committed record in `bytes` to `apply`, in order. Returns the salt, and where the next frame goes.
pub fn replay(bytes: &[u8], mut apply: impl FnMut(&[u8], Option<&[u8]>)) -> io::Result<(u32, usize)> {
    let refuse = |why: core::fmt::Arguments<'_>| io::Error::new(ErrorKind::InvalidData, format!("{PATH} {why}"));
    let salt = match bytes.strip_prefix(MAGIC).and_then(split_head) {
        Some((VERSION, salt, _)) => salt,
        Some((other, ..)) => {
            return Err(refuse(format_args!("has format {other}, and this program reads {VERSION}")));
        }
        None => return Err(refuse(format_args!("is not a log of this program"))),
    };
    let mut end = ALIGN;
    while let Some(records) = frame_at(bytes, salt, end) {
        decode(records, &mut apply).ok_or_else(|| refuse(format_args!("has a bad record after byte {end}")))?;
        end += (HEAD + records.len()).next_multiple_of(ALIGN);
    }
    // A crash can tear only the last frame, and never the first, which was whole before the file got its name.
    if end == ALIGN || (end..bytes.len()).step_by(ALIGN).any(|later| frame_at(bytes, salt, later).is_some()) {
        return Err(refuse(format_args!("is damaged at byte {end}")));
    }
    Ok((salt, end))
}

impl Log {
    /// Replays the log, or makes an empty one if there is none.
    pub fn open(apply: impl FnMut(&[u8], Option<&[u8]>)) -> io::Result<Self> {
        if !fs::exists(PATH)? {
            return Self::replace(&[]);
        }
        let (salt, end) = replay(&fs::read(PATH)?, apply)?;
        let file = File::options().write(true).open(PATH)?;
        Ok(Self { file, end: end as u64, salt })
    }

    /// Starts a log that holds just `records`, and puts it in the old one's place in one step.
    pub fn replace(records: &[u8]) -> io::Result<Self> {
        let salt = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u32;
        let mut log = Self { file: File::create(NEXT_PATH)?, end: ALIGN as u64, salt };
        log.file.write_all_at(&[*MAGIC, head(VERSION, salt)].concat(), 0)?;
        log.append(records)?;
        fs::rename(NEXT_PATH, PATH).map(|()| log)
    }

    /// Returns once `records` are durable.
    pub fn append(&mut self, records: &[u8]) -> io::Result<()> {
        let len = HEAD + records.len();
        let next = self.end + len.next_multiple_of(ALIGN) as u64;
        if next > self.file.metadata()?.len() {
            self.file.set_len(next.next_multiple_of(GROWTH))?;
        }
        self.file.write_all_at(&head(len as u32, checksum(self.salt, self.end as usize, records)), self.end)?;
        self.file.write_all_at(records, self.end + HEAD as u64)?;
        self.end = next;
        self.file.sync_data()
    }

    pub fn len(&self) -> u64 {
        self.end
    }
}
