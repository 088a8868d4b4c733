//! Finding a volume on a bare disk, or behind an MBR or a GPT (UEFI 2.10, 5.2 and 5.3).

use alloc::vec::Vec;
use core::ops::Range;

use super::layout::{BOOT_LEN, Layout};
use super::{Error, Outcome, Storage};

/// The most partitions that are looked at, which also ends a cycle of extended ones.
const MAX_PARTITIONS: u64 = 128;

mod mbr {
    pub const RECORDS: core::ops::Range<usize> = 446..510;
    pub const SIGNATURE: [u8; 2] = [0x55, 0xAA];
    pub const RECORD_LEN: usize = 16;
    pub const KIND: usize = 4;
    pub const START: usize = 8;
    pub const SECTORS: usize = 12;
    pub const UNUSED: u8 = 0x00;
    pub const EXTENDED: [u8; 3] = [0x05, 0x0F, 0x85];
    pub const PROTECTIVE: u8 = 0xEE;
}

mod gpt {
    pub const SIGNATURE: &[u8] = b"EFI PART";
    pub const ENTRIES_START: usize = 72;
    pub const ENTRY_COUNT: usize = 80;
    pub const ENTRY_SIZE: usize = 84;
    pub const KIND_LEN: usize = 16;
    pub const FIRST: usize = 32;
    pub const LAST: usize = 40;
}

/// The little-endian integer of `N` bytes at `offset`.
fn number<const N: usize>(bytes: &[u8], offset: usize) -> u64 {
    bytes[offset..offset + N].iter().rev().fold(0, |sum, &byte| sum << u8::BITS | u64::from(byte))
}

/// The bytes at `offset`, with zeros for what lies past the end of the disk.
fn peek<S: Storage>(storage: &S, offset: u64) -> Outcome<[u8; BOOT_LEN], S> {
    let mut bytes = [0; BOOT_LEN];
    let len = storage.size().saturating_sub(offset).min(BOOT_LEN as u64) as usize;
    if len != 0 {
        storage.read(offset, &mut bytes[..len])?;
    }
    Ok(bytes)
}

/// The whole disk if it is a volume, or else its first partition that is one.
pub fn find<S: Storage>(storage: &S) -> Outcome<Layout, S> {
    if let Some(layout) = Layout::read(storage, 0..storage.size())? {
        return Ok(layout);
    }
    let bytes = |sectors: u64| sectors.saturating_mul(storage.sector_size().into());
    for sectors in mbr_partitions(storage)? {
        if let Some(layout) = Layout::read(storage, bytes(sectors.start)..bytes(sectors.end))? {
            return Ok(layout);
        }
    }
    Err(Error::NotFat.into())
}

fn mbr_partitions<S: Storage>(storage: &S) -> Outcome<Vec<Range<u64>>, S> {
    let mut found = Vec::new();
    // Each table of an extended partition links to the next by its distance from the first.
    let (mut next_table, mut extended) = (Some(0), None);
    for _ in 0..MAX_PARTITIONS {
        let Some(table) = next_table.take() else { break };
        let sector = peek(storage, table * u64::from(storage.sector_size()))?;
        if !sector.ends_with(&mbr::SIGNATURE) {
            break;
        }
        for record in sector[mbr::RECORDS].chunks(mbr::RECORD_LEN) {
            let start = number::<4>(record, mbr::START);
            match record[mbr::KIND] {
                mbr::UNUSED => {}
                mbr::PROTECTIVE => return gpt_partitions(storage),
                kind if mbr::EXTENDED.contains(&kind) => {
                    next_table = Some(extended.unwrap_or(0) + start);
                    extended.get_or_insert(start);
                }
                _ => found.push(table + start..table + start + number::<4>(record, mbr::SECTORS)),
            }
        }
    }
    Ok(found)
}

fn gpt_partitions<S: Storage>(storage: &S) -> Outcome<Vec<Range<u64>>, S> {
    let sector_size = u64::from(storage.sector_size());
    let header = peek(storage, sector_size)?;
    let mut found = Vec::new();
    if header.starts_with(gpt::SIGNATURE) {
        let entries = number::<8>(&header, gpt::ENTRIES_START).saturating_mul(sector_size);
        for index in 0..number::<4>(&header, gpt::ENTRY_COUNT).min(MAX_PARTITIONS) {
            let entry = peek(storage, entries.saturating_add(index * number::<4>(&header, gpt::ENTRY_SIZE)))?;
            if entry[..gpt::KIND_LEN] != [0; gpt::KIND_LEN] {
                found.push(number::<8>(&entry, gpt::FIRST)..number::<8>(&entry, gpt::LAST).saturating_add(1));
            }
        }
    }
    Ok(found)
}
