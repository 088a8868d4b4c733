//! The check at mount: who owns each cluster, and what a crash left behind.
//!
//! Nothing is written until the whole tree has been seen, so that a damaged volume is left exactly as it was.

use alloc::vec::Vec;

use super::allocation::{ClusterSet, Clusters};
use super::entry::{self, ERASED, Entry};
use super::layout::FIRST_CLUSTER;
use super::table::{FREE, WINDOW};
use super::{Error, Map, Outcome, Storage, Volume};

/// One thing to mend.
enum Repair {
    Erase(u64),
    Rewrite(u64, Entry),
    EndChain(u32),
}

/// An entry that is yet to be visited.
struct Visit {
    parent: u32,
    entry: Entry,
    /// Where its long-name records are, and last the entry.
    offsets: Vec<u64>,
}

struct Survey {
    owned: ClusterSet,
    repairs: Vec<Repair>,
    pending: Vec<Visit>,
    /// Visited last, when it is known whether their successors exist.
    leaving: Vec<Visit>,
}

/// Why a survey stopped.
enum Stop<E> {
    Damage(Error),
    Disk(E),
}

impl<E> From<Error> for Stop<E> {
    fn from(damage: Error) -> Self {
        Self::Damage(damage)
    }
}

impl Survey {
    fn claim(&mut self, map: &Map) -> Result<(), Error> {
        for cluster in map.clusters(0) {
            if self.owned.contains(cluster) {
                return Err(Error::Corrupt("two files or directories share a cluster"));
            }
            self.owned.set(cluster, true);
        }
        Ok(())
    }
}

impl<S: Storage> Volume<S> {
    /// Finds the free clusters, and mends the volume if it was left in use. Damage makes it read-only.
    pub(super) fn check(&mut self) -> Outcome<(), S> {
        let owned = ClusterSet::new(self.layout.end)?;
        let mut survey = Survey { owned, repairs: Vec::new(), pending: Vec::new(), leaving: Vec::new() };
        match self.survey(&mut survey) {
            Ok(()) => {}
            Err(Stop::Disk(error)) => return Err(error),
            Err(Stop::Damage(damage)) => {
                self.refusal = Some(damage);
                return Ok(());
            }
        }
        if self.flagged {
            self.mend(survey.repairs)?;
        }

        let (mut taken, mut free) = (survey.owned, 0);
        for cluster in FIRST_CLUSTER..self.layout.end {
            match self.link(cluster)? {
                _ if taken.contains(cluster) => {}
                FREE => free += 1,
                // On a volume that was unmounted cleanly, unowned clusters are not a crash's doing, so they stay.
                link if link == self.layout.width.bad() || !self.flagged => taken.set(cluster, true),
                _ => {
                    self.set_link(cluster, FREE)?;
                    free += 1;
                }
            }
        }
        self.clusters = Clusters::new(taken, free);
        if self.flagged { self.barrier() } else { Ok(()) }
    }

    fn survey(&mut self, survey: &mut Survey) -> Result<(), Stop<S::Error>> {
        self.survey_directory(self.layout.root, survey)?;
        while let Some(Visit { parent, mut entry, offsets }) = survey.pending.pop().or_else(|| survey.leaving.pop()) {
            let (cluster, offset) = (entry.cluster(self.layout.width), offsets[offsets.len() - 1]);
            if entry.is_leaving() && self.flagged {
                if survey.owned.contains(cluster) {
                    survey.repairs.extend(offsets.into_iter().map(Repair::Erase));
                    continue;
                }
                entry = entry.leaving(false);
                survey.repairs.push(Repair::Rewrite(offset, entry));
            }
            if entry.is_dir() {
                self.survey_directory(self.enter(&entry)?, survey)?;
                self.survey_parent_link(cluster, parent, survey)?;
            } else {
                self.survey_file(entry, offset, survey)?;
            }
        }
        Ok(())
    }

    fn survey_directory(&mut self, cluster: u32, survey: &mut Survey) -> Result<(), Stop<S::Error>> {
        let scan = self.scan(cluster).map_err(Stop::Disk)??;
        survey.claim(&scan.directory.map)?;
        let offset = |record| scan.directory.offset(record);
        survey.repairs.extend(scan.orphans.into_iter().map(offset).map(Repair::Erase));
        for (child, entry) in scan.entries {
            let list = if entry.is_leaving() { &mut survey.leaving } else { &mut survey.pending };
            list.push(Visit { parent: cluster, entry, offsets: child.records.map(offset).collect() });
        }
        Ok(())
    }

    fn survey_parent_link(&mut self, cluster: u32, parent: u32, survey: &mut Survey) -> Result<(), Stop<S::Error>> {
        let offset = self.layout.parent_entry_of(cluster);
        let mut up = self.entry(offset).map_err(Stop::Disk)?;
        if up.alias() != entry::PARENT {
            return Err(Error::Corrupt("a directory lacks its `..` entry").into());
        }
        if up.cluster(self.layout.width) != self.parent_link(parent) {
            up.set_content(self.parent_link(parent), 0);
            survey.repairs.push(Repair::Rewrite(offset, up));
        }
        Ok(())
    }

    fn survey_file(&mut self, mut entry: Entry, offset: u64, survey: &mut Survey) -> Result<(), Stop<S::Error>> {
        let (map, ended) = self.chain_of_file(&entry).map_err(Stop::Disk)??;
        survey.claim(&map)?;
        match map.last() {
            _ if ended => {}
            _ if !self.flagged => return Err(Error::Corrupt("a cluster chain is longer than its file").into()),
            Some(last) => survey.repairs.push(Repair::EndChain(last)),
            None => {
                entry.set_content(FREE, 0);
                survey.repairs.push(Repair::Rewrite(offset, entry));
            }
        }
        Ok(())
    }

    /// Each step leaves a state that this same check accepts, so a crash during it does no harm.
    fn mend(&mut self, repairs: Vec<Repair>) -> Outcome<(), S> {
        for repair in repairs {
            match repair {
                Repair::Erase(offset) => self.write(offset, &[ERASED])?,
                Repair::Rewrite(offset, entry) => self.write(offset, entry.bytes())?,
                Repair::EndChain(cluster) => self.end_chain(cluster)?,
            }
        }
        self.barrier()?;
        let (mut first, mut other) = (alloc::vec![0; WINDOW as usize], alloc::vec![0; WINDOW as usize]);
        for start in (0..self.layout.table_len).step_by(WINDOW as usize) {
            let len = WINDOW.min(self.layout.table_len - start) as usize;
            self.read(self.layout.table + start, &mut first[..len])?;
            for copy in 1..u64::from(self.layout.copies) {
                let offset = self.layout.table + copy * self.layout.table_len + start;
                self.read(offset, &mut other[..len])?;
                if first[..len] != other[..len] {
                    self.write(offset, &first[..len])?;
                }
            }
        }
        Ok(())
    }
}
