//! The record in memory of which clusters are taken.
//!
//! A cluster is taken here as soon as a file needs it, and enters the table only when the file is committed.

use alloc::vec::Vec;

use super::layout::FIRST_CLUSTER;
use super::table::FREE;
use super::{Error, Map, Outcome, Storage, Volume};

/// One bit for each cluster.
#[derive(Default)]
pub struct ClusterSet(Vec<u64>);

impl ClusterSet {
    /// An empty set for clusters below `end`.
    pub fn new(end: u32) -> Result<Self, Error> {
        let (mut words, len) = (Vec::new(), end.div_ceil(u64::BITS) as usize);
        words.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
        words.resize(len, 0);
        Ok(Self(words))
    }

    pub fn contains(&self, cluster: u32) -> bool {
        self.0.get((cluster / u64::BITS) as usize).is_some_and(|word| word >> (cluster % u64::BITS) & 1 != 0)
    }

    pub fn set(&mut self, cluster: u32, member: bool) {
        let (word, bit) = (&mut self.0[(cluster / u64::BITS) as usize], 1 << (cluster % u64::BITS));
        *word = if member { *word | bit } else { *word & !bit };
    }
}

/// By default nothing is free.
#[derive(Default)]
pub struct Clusters {
    taken: ClusterSet,
    free: u32,
    /// Where the search for a free cluster goes on.
    cursor: u32,
}

impl Clusters {
    pub fn new(taken: ClusterSet, free: u32) -> Self {
        Self { taken, free, cursor: FIRST_CLUSTER }
    }

    pub fn free(&self) -> u32 {
        self.free
    }
}

impl<S: Storage> Volume<S> {
    /// Takes `count` free clusters in memory, all or none, and adds them to `map`.
    pub(super) fn allocate(&mut self, map: &mut Map, count: u32) -> Result<(), Error> {
        let clusters = &mut self.clusters;
        clusters.free = clusters.free.checked_sub(count).ok_or(Error::DiskFull)?;
        for _ in 0..count {
            let adjoining = map.last().map(|last| last + 1);
            let cluster = (adjoining.filter(|&next| next < self.layout.end && !clusters.taken.contains(next)))
                .or_else(|| {
                    let mut all = (clusters.cursor..self.layout.end).chain(FIRST_CLUSTER..clusters.cursor);
                    all.find(|&cluster| !clusters.taken.contains(cluster)).inspect(|&found| clusters.cursor = found)
                })
                .expect("the count of free clusters matches the set");
            clusters.taken.set(cluster, true);
            map.push(cluster);
        }
        Ok(())
    }

    /// Takes a cluster to go after `map`, the whole chain of a directory, and adds it to `map`. A directory has no size
    /// to say where it ends, so the link to that cluster must differ from the end mark in one sector only.
    pub(super) fn allocate_for_directory(&mut self, map: &mut Map) -> Outcome<(), S> {
        let Some((last, bits @ 1..)) = map.last().map(|last| (last, self.torn_bits(last))) else {
            return Ok(self.allocate(map, 1)?);
        };
        let end_mark = self.link(last)?;
        let suits = |&cluster: &u32| (cluster ^ end_mark) & bits == 0 && !self.clusters.taken.contains(cluster);
        let cluster = (FIRST_CLUSTER..self.layout.end).find(suits).ok_or(Error::DirectoryFull)?;
        self.clusters.free -= 1;
        self.clusters.taken.set(cluster, true);
        map.push(cluster);
        Ok(())
    }

    /// Frees all but the first `keep` clusters of `map`, of which the table knows the first `linked`. Nothing durable
    /// may lead to them any more.
    pub(super) fn release(&mut self, map: &mut Map, keep: u32, linked: u32) -> Outcome<(), S> {
        for (index, cluster) in (keep..).zip(map.clusters(keep)) {
            if index < linked {
                self.set_link(cluster, FREE)?;
            }
            self.clusters.taken.set(cluster, false);
            self.clusters.free += 1;
        }
        map.truncate(keep);
        Ok(())
    }
}
