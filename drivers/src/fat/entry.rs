//! The 32-byte record of a directory that describes a file.

use alloc::string::String;

use bytemuck::Zeroable;
use hadris_common::types::endian::Endian;
use hadris_fat::oem::{Cp437OemCpConverter, OemCpConverter};
use hadris_fat::raw::{DirEntryAttrFlags as Attributes, NtCaseFlags, RawFileEntry};
use hadris_fat::time::FatDateTime;

use super::layout::Width;
use crate::calendar;

pub const ENTRY_SIZE: usize = 32;
pub type Record = [u8; ENTRY_SIZE];
/// An 8.3 name, padded with spaces.
pub type Alias = [u8; 11];

/// First bytes of a record.
pub const UNUSED: u8 = 0x00;
pub const ERASED: u8 = 0xE5;
const ESCAPED_E5: u8 = 0x05;

pub const SELF: Alias = *b".          ";
pub const PARENT: Alias = *b"..         ";
const BASE_LEN: usize = 8;
const FIRST_YEAR: u16 = 1980;
/// The start of that year, in seconds since 1970.
const FIRST_SECOND: u64 = 315_532_800;
/// No real access date has month 15, so this one can mark an entry that a rename is about to replace.
const LEAVING: [u8; 2] = [0xFF; 2];

const DEFINED_ATTRIBUTES: u8 = 0x3F;

/// What a directory says about a file or another directory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Metadata {
    /// Whether it is a directory.
    pub is_dir: bool,
    /// Whether it has the read-only attribute.
    pub read_only: bool,
    /// A file's length in bytes.
    pub len: u32,
    /// When it was made, in seconds since 1970, if that is recorded.
    pub created: Option<u64>,
    /// When it was last written, likewise.
    pub modified: Option<u64>,
}

/// The record that holds a file's alias, size, times and first cluster.
#[derive(Clone, Copy)]
pub struct Entry(RawFileEntry);

impl Entry {
    pub fn new(is_dir: bool, cluster: u32, now: u64) -> Self {
        let mut entry = Self(RawFileEntry::zeroed());
        entry.0.attributes = if is_dir { Attributes::DIRECTORY } else { Attributes::ARCHIVE }.bits();
        entry.set_content(cluster, 0);
        entry.set_modified(now);
        (entry.0.creation_date, entry.0.creation_time) = (entry.0.last_write_date, entry.0.last_write_time);
        entry
    }

    pub fn parse(record: &Record) -> Self {
        Self(bytemuck::pod_read_unaligned(record))
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.0)
    }

    pub fn alias(&self) -> Alias {
        self.0.name
    }

    /// The same entry under an alias that is shown in capitals.
    pub fn named(self, alias: Alias) -> Self {
        Self(RawFileEntry { name: alias, reserved: 0, ..self.0 })
    }

    /// The same entry under the name of `other`.
    pub fn named_as(self, other: &Self) -> Self {
        Self(RawFileEntry { name: other.0.name, reserved: other.0.reserved, ..self.0 })
    }

    fn attributes(&self) -> Attributes {
        Attributes::from_bits_retain(self.0.attributes & DEFINED_ATTRIBUTES)
    }

    pub fn is_dir(&self) -> bool {
        self.attributes().contains(Attributes::DIRECTORY)
    }

    pub fn is_long_name(&self) -> bool {
        self.attributes() == Attributes::LONG_NAME
    }

    /// Whether it stands for a file or directory of its own, unlike a volume label, `.` and `..`.
    pub fn is_child(&self) -> bool {
        !self.attributes().contains(Attributes::VOLUME_ID) && ![SELF, PARENT].contains(&self.0.name)
    }

    pub fn size(&self) -> u32 {
        self.0.size.get()
    }

    /// Below FAT32 the high half may hold other things.
    pub fn cluster(&self, width: Width) -> u32 {
        let high = if width == Width::Fat32 { self.0.first_cluster_high.get() } else { 0 };
        u32::from(high) << u16::BITS | u32::from(self.0.first_cluster_low.get())
    }

    pub fn set_content(&mut self, cluster: u32, size: u32) {
        self.0.first_cluster_high.set((cluster >> u16::BITS) as u16);
        self.0.first_cluster_low.set(cluster as u16);
        self.0.size.set(size);
    }

    pub fn set_modified(&mut self, seconds: u64) {
        let (year, month, day, hour, minute, second) =
            datealgo::secs_to_datetime(seconds.clamp(FIRST_SECOND, u32::MAX.into()) as i64);
        let stamp = FatDateTime::new(year as u16, month, day, hour, minute, second);
        (self.0.last_write_date, self.0.last_write_time) = (stamp.date.to_le_bytes(), stamp.time.to_le_bytes());
        self.0.last_access_date = self.0.last_write_date;
    }

    pub fn is_leaving(&self) -> bool {
        self.0.last_access_date == LEAVING
    }

    pub fn leaving(self, leaving: bool) -> Self {
        Self(RawFileEntry { last_access_date: if leaving { LEAVING } else { self.0.last_write_date }, ..self.0 })
    }

    pub fn metadata(&self) -> Metadata {
        Metadata {
            is_dir: self.is_dir(),
            read_only: self.attributes().contains(Attributes::READ_ONLY),
            len: if self.is_dir() { 0 } else { self.size() },
            created: seconds(self.0.creation_date, self.0.creation_time),
            modified: seconds(self.0.last_write_date, self.0.last_write_time),
        }
    }

    /// The name of an entry that has no long one.
    pub fn short_name(&self) -> String {
        let mut alias = self.0.name;
        if alias[0] == ESCAPED_E5 {
            alias[0] = ERASED;
        }
        let part = |bytes: &[u8], lower: NtCaseFlags| {
            let text: String = bytes.trim_ascii_end().iter().map(|&byte| Cp437OemCpConverter.decode(byte)).collect();
            if self.0.reserved & lower.bits() != 0 { text.to_lowercase() } else { text }
        };
        let (base, extension) = alias.split_at(BASE_LEN);
        let (base, extension) = (part(base, NtCaseFlags::LOWER_BASE), part(extension, NtCaseFlags::LOWER_EXT));
        if extension.is_empty() { base } else { base + "." + &extension }
    }
}

/// A date is 7 bits of year, 4 of month and 5 of day; a time is 5 of hour, 6 of minute and 5 of pairs of seconds.
fn seconds(date: [u8; 2], time: [u8; 2]) -> Option<u64> {
    let (date, time) = (u16::from_le_bytes(date), u16::from_le_bytes(time));
    let bits = |word: u16, shift: u32, len: u32| (word >> shift & ((1 << len) - 1)) as u8;
    let year = FIRST_YEAR + u16::from(bits(date, 9, 7));
    let (hour, minute, second) = (bits(time, 11, 5), bits(time, 5, 6), 2 * bits(time, 0, 5));
    calendar::unix_seconds(year, bits(date, 5, 4), bits(date, 0, 5), hour, minute, second)
}
