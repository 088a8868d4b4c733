//! The allocation table on the disk, whose entries link clusters into chains.

use alloc::vec::Vec;
use core::ops::Range;

use super::entry::Entry;
use super::layout::Width;
use super::{Error, Map, Outcome, Storage, Volume};

pub const FREE: u32 = 0;
/// How much of the table is at hand. All of a FAT12 table fits, so no entry straddles two windows.
pub const WINDOW: u64 = 8192;

const SHORT_CHAIN: Error = Error::Corrupt("a cluster chain is shorter than its file");
const CYCLE: Error = Error::Corrupt("a cluster chain has a cycle");
pub const BROKEN_CHAIN: Error = Error::Corrupt("a cluster chain leads to a free or missing cluster");

#[derive(Default)]
pub struct Table {
    /// The bytes of the table from `start` on, or none.
    window: Vec<u8>,
    start: u64,
    changed: Option<Range<usize>>,
}

impl<S: Storage> Volume<S> {
    /// Brings a cluster's entry into the window, and returns its bytes there and its shift within them.
    #[inline]
    fn locate_link(&mut self, cluster: u32) -> Outcome<(Range<usize>, u32), S> {
        let bit = u64::from(cluster) * self.layout.width as u64;
        let (byte, shift) = (bit / u64::from(u8::BITS), bit % u64::from(u8::BITS));
        if byte.wrapping_sub(self.table.start) >= self.table.window.len() as u64 {
            self.move_window(byte - byte % WINDOW)?;
        }
        let at = (byte - self.table.start) as usize;
        let len = if self.layout.width == Width::Fat32 { size_of::<u32>() } else { size_of::<u16>() };
        Ok((at..at + len, shift as u32))
    }

    fn move_window(&mut self, start: u64) -> Outcome<(), S> {
        self.write_table()?;
        let mut window = core::mem::take(&mut self.table.window);
        window.resize(WINDOW.min(self.layout.table_len - start) as usize, 0);
        self.read(self.layout.table + start, &mut window)?;
        (self.table.window, self.table.start) = (window, start);
        Ok(())
    }

    /// Passes the window's changes on to every copy of the table.
    pub(super) fn write_table(&mut self) -> Outcome<(), S> {
        let Some(changed) = self.table.changed.take() else { return Ok(()) };
        let offset = self.layout.table + self.table.start + changed.start as u64;
        (0..u64::from(self.layout.copies))
            .try_for_each(|copy| {
                self.storage.write(offset + copy * self.layout.table_len, &self.table.window[changed.clone()])
            })
            .inspect_err(|_| self.fail())
    }

    #[inline]
    fn word(&self, bytes: Range<usize>) -> u32 {
        self.table.window[bytes].iter().rev().fold(0, |word, &byte| word << u8::BITS | u32::from(byte))
    }

    #[inline]
    pub(super) fn link(&mut self, cluster: u32) -> Outcome<u32, S> {
        let (bytes, shift) = self.locate_link(cluster)?;
        Ok(self.word(bytes) >> shift & self.layout.width.mask())
    }

    pub(super) fn set_link(&mut self, cluster: u32, next: u32) -> Outcome<(), S> {
        let (bytes, shift) = self.locate_link(cluster)?;
        let word = self.word(bytes.clone()) & !(self.layout.width.mask() << shift) | next << shift;
        self.table.window[bytes.clone()].copy_from_slice(&word.to_le_bytes()[..bytes.len()]);
        let before = self.table.changed.take().unwrap_or(bytes.clone());
        self.table.changed = Some(before.start.min(bytes.start)..before.end.max(bytes.end));
        Ok(())
    }

    /// The bits of a cluster's entry that lie in the first of two sectors, or none if it has one sector to itself. A
    /// power cut can tear such an entry, of which FAT12 has one in 341.
    pub(super) fn torn_bits(&self, cluster: u32) -> u32 {
        const SECTOR_BITS: u64 = 512 * u8::BITS as u64;
        let width = self.layout.width as u64;
        let room = SECTOR_BITS - u64::from(cluster) * width % SECTOR_BITS;
        if room < width { (1 << room) - 1 } else { 0 }
    }

    pub(super) fn end_chain(&mut self, cluster: u32) -> Outcome<(), S> {
        self.set_link(cluster, self.layout.width.mask())
    }

    /// Follows the chain from `first`, which may be 0 for none, for at most `limit` clusters. Also tells whether it
    /// ended there. The inner error is damage, as opposed to a failure of the disk.
    pub(super) fn chain(&mut self, first: u32, limit: u32) -> Outcome<Result<(Map, bool), Error>, S> {
        let mut map = Map::new(&self.layout);
        let (mut cluster, mut ended, mut next_check) = (first, first == FREE, 2);
        while !ended && map.len() < limit {
            if !self.layout.holds(cluster) {
                return Ok(Err(BROKEN_CHAIN));
            }
            map.push(cluster);
            // Checking at each doubling finds a cycle before it has cost much, and keeps the walk near linear.
            if map.fragments() == next_check {
                next_check *= 2;
                if map.has_cycle() {
                    return Ok(Err(CYCLE));
                }
            }
            cluster = self.link(cluster)?;
            ended = cluster > self.layout.width.bad();
        }
        // A link that was torn as a file grew or shrank may lead anywhere, but lies past the file's end.
        let may_be_torn = self.flagged && map.last().is_some_and(|last| self.torn_bits(last) != 0);
        let loops = !ended && (map.has_cycle() || !may_be_torn && map.clusters(0).any(|earlier| earlier == cluster));
        Ok(if loops { Err(CYCLE) } else { Ok((map, ended)) })
    }

    /// As [`Self::chain`], for just the clusters that a file's size calls for.
    pub(super) fn chain_of_file(&mut self, entry: &Entry) -> Outcome<Result<(Map, bool), Error>, S> {
        let needed = self.layout.clusters_for(entry.size());
        let chain = self.chain(entry.cluster(self.layout.width), needed)?;
        Ok(chain.and_then(|(map, ended)| if map.len() < needed { Err(SHORT_CHAIN) } else { Ok((map, ended)) }))
    }

    /// Enters clusters `linked..len` of `map` in the table, after those that are there.
    pub(super) fn extend_chain(&mut self, map: &Map, linked: u32, len: u32) -> Outcome<(), S> {
        let skip = linked.saturating_sub(1);
        let mut clusters = map.clusters(skip).take((len - skip) as usize).peekable();
        while let Some(cluster) = clusters.next() {
            self.set_link(cluster, clusters.peek().copied().unwrap_or(self.layout.width.mask()))?;
        }
        Ok(())
    }
}
