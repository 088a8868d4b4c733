//! Directories: reading one into an index, and adding and erasing its entries.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;

use hadris_fat::file::{LfnBuilder, ShortFileName};

use super::entry::{Alias, ENTRY_SIZE, ERASED, Entry, UNUSED};
use super::table::BROKEN_CHAIN;
use super::{Error, Map, Outcome, Storage, Volume, long_name};

/// The format's limit on the records of one directory.
const MAX_RECORDS: usize = 1 << 16;
/// The indexes are dropped when another is needed and they cover more records than this.
const CACHED_RECORDS: usize = 1 << 15;

/// A name in a directory.
#[derive(Clone)]
pub struct Child {
    pub name: String,
    /// Its long-name records, and last its entry.
    pub records: Range<usize>,
}

/// The index of one directory.
pub struct Directory {
    /// Empty for the fixed root.
    pub map: Map,
    fixed_root: u64,
    /// By [`fold`]ed name.
    pub children: BTreeMap<String, Child>,
    aliases: BTreeSet<Alias>,
    used: Vec<bool>,
    /// No record before this one is free.
    first_free: usize,
}

impl Directory {
    /// Where a record is on the disk.
    pub fn offset(&self, record: usize) -> u64 {
        let offset = (record * ENTRY_SIZE) as u64;
        if self.map.len() == 0 { self.fixed_root + offset } else { self.map.locate(offset).start }
    }

    /// Where a name's entry is on the disk.
    pub fn entry_offset(&self, child: &Child) -> u64 {
        self.offset(child.records.end - 1)
    }

    fn find_room(&mut self, count: usize) -> Option<usize> {
        self.first_free += self.used[self.first_free..].iter().take_while(|&&used| used).count();
        self.used[self.first_free..].windows(count).position(|run| !run.contains(&true)).map(|at| self.first_free + at)
    }
}

/// Everything in a directory, as [`Volume::scan`] finds it.
pub struct Scan {
    pub directory: Directory,
    pub entries: Vec<(Child, Entry)>,
    /// Long-name records that belong to no entry.
    pub orphans: Vec<usize>,
}

/// The indexes in memory, by first cluster.
#[derive(Default)]
pub struct Directories {
    indexes: BTreeMap<u32, Directory>,
    records: usize,
}

impl Directories {
    pub fn forget(&mut self, cluster: u32) {
        self.records -= self.indexes.remove(&cluster).map_or(0, |directory| directory.used.len());
    }
}

/// A place in a directory for a new name, whose long-name records are written and whose entry is not.
pub struct Vacancy {
    parent: u32,
    child: Child,
    alias: Alias,
    pub offset: u64,
}

/// The form in which two names are the same file.
pub fn fold(name: &str) -> String {
    let upper = |c: char| Some(c.to_uppercase()).filter(|upper| upper.len() == 1).and_then(|mut upper| upper.next());
    if name.is_ascii() { name.to_ascii_uppercase() } else { name.chars().map(|c| upper(c).unwrap_or(c)).collect() }
}

impl<S: Storage> Volume<S> {
    /// Reads the directory that starts at `cluster`. The inner error is damage.
    pub(super) fn scan(&mut self, cluster: u32) -> Outcome<Result<Scan, Error>, S> {
        let map = match self.chain(cluster, self.layout.clusters_for((MAX_RECORDS * ENTRY_SIZE) as u32))? {
            Ok((map, true)) if map.len() != 0 || cluster == self.layout.root => map,
            Ok((_, true)) => return Ok(Err(BROKEN_CHAIN)),
            Ok((_, false)) => return Ok(Err(Error::Corrupt("a directory has no end"))),
            Err(damage) => return Ok(Err(damage)),
        };
        let fixed_root = self.layout.fixed_root;
        let len = if map.len() == 0 { self.layout.data - fixed_root } else { map.capacity() } as usize;
        let used = alloc::vec![false; len / ENTRY_SIZE];
        let (children, aliases) = Default::default();
        let directory = Directory { map, fixed_root, children, aliases, used, first_free: 0 };
        let mut scan = Scan { directory, entries: Vec::new(), orphans: Vec::new() };

        let mut chunk = alloc::vec![0; self.layout.cluster_size as usize];
        let (mut builder, mut name_start, mut index) = (LfnBuilder::new(), 0, 0);
        while index < len / ENTRY_SIZE {
            chunk.truncate(len - index * ENTRY_SIZE);
            self.read(scan.directory.offset(index), &mut chunk)?;
            for record in chunk.as_chunks::<ENTRY_SIZE>().0 {
                let entry = Entry::parse(record);
                // As in Linux, an unused record does not end the search: a crash can leave one before a used one.
                scan.directory.used[index] = ![UNUSED, ERASED].contains(&record[0]);
                if !scan.directory.used[index] {
                    builder.reset();
                } else if entry.is_long_name() {
                    scan.orphans.push(index);
                    if long_name::read(&mut builder, record) {
                        name_start = index;
                    }
                } else {
                    let long = ShortFileName::new(entry.alias()).ok().and_then(|alias| builder.finish(&alias));
                    builder.reset();
                    let (name, start) =
                        long.map_or_else(|| (entry.short_name(), index), |long| (long.to_string(), name_start));
                    scan.orphans.truncate(scan.orphans.len().saturating_sub(index - start));
                    scan.directory.aliases.insert(entry.alias());
                    if entry.is_child() {
                        scan.entries.push((Child { name, records: start..index + 1 }, entry));
                    }
                }
                index += 1;
            }
        }
        Ok(Ok(scan))
    }

    /// The index of the directory that starts at `cluster`.
    pub(super) fn directory(&mut self, cluster: u32) -> Outcome<&mut Directory, S> {
        if !self.directories.indexes.contains_key(&cluster) {
            let Scan { mut directory, entries, .. } = self.scan(cluster)??;
            directory.children = entries.into_iter().map(|(child, _)| (fold(&child.name), child)).collect();
            if self.directories.records > CACHED_RECORDS {
                self.directories = Directories::default();
            }
            self.directories.records += directory.used.len();
            self.directories.indexes.insert(cluster, directory);
        }
        Ok(self.directories.indexes.get_mut(&cluster).expect("it was just indexed"))
    }

    pub(super) fn entry(&mut self, offset: u64) -> Outcome<Entry, S> {
        let mut record = [0; ENTRY_SIZE];
        self.read(offset, &mut record)?;
        Ok(Entry::parse(&record))
    }

    /// Finds room for `name` in `parent`, growing that if need be, and writes its long-name records.
    pub(super) fn make_vacancy(&mut self, parent: u32, name: &str) -> Outcome<Vacancy, S> {
        let directory = self.directory(parent)?;
        let (alias, long) = long_name::encode(name, |alias| directory.aliases.contains(alias))?;
        let start = loop {
            match self.directory(parent)?.find_room(long.len() + 1) {
                Some(start) => break start,
                None => self.grow(parent)?,
            }
        };
        for (index, record) in (start..).zip(&long) {
            let offset = self.directory(parent)?.offset(index);
            self.write(offset, record)?;
        }
        let child = Child { name: name.into(), records: start..start + long.len() + 1 };
        Ok(Vacancy { parent, alias, offset: self.directory(parent)?.entry_offset(&child), child })
    }

    /// Writes the entry, which makes the name exist.
    pub(super) fn fill(&mut self, vacancy: Vacancy, entry: Entry) -> Outcome<(), S> {
        let directory = self.directory(vacancy.parent)?;
        directory.used[vacancy.child.records.clone()].fill(true);
        directory.aliases.insert(vacancy.alias);
        directory.children.insert(fold(&vacancy.child.name), vacancy.child);
        self.write(vacancy.offset, entry.named(vacancy.alias).bytes())
    }

    /// Removes a name, durably. The entry goes first, so that a crash cannot leave the file under its alias.
    pub(super) fn erase(&mut self, parent: u32, child: &Child, alias: &Alias) -> Outcome<(), S> {
        let directory = self.directory(parent)?;
        let key = fold(&child.name);
        // A rename that changes only the case has put its new name under the same key.
        if directory.children.get(&key).is_some_and(|listed| listed.records == child.records) {
            directory.children.remove(&key);
        }
        directory.aliases.remove(alias);
        directory.used[child.records.clone()].fill(false);
        directory.first_free = directory.first_free.min(child.records.start);
        let mut offsets: Vec<u64> = child.records.clone().map(|record| directory.offset(record)).collect();
        self.write(offsets.pop().expect("a name has an entry"), &[ERASED])?;
        self.barrier()?;
        offsets.into_iter().try_for_each(|offset| self.write(offset, &[ERASED]))
    }

    /// Adds a cluster to `map` that begins with `records`, is otherwise empty, and ends its chain. It is durable after
    /// the next barrier, and nothing may point at it before.
    pub(super) fn add_directory_cluster(
        &mut self,
        map: &mut Map,
        records: impl FnOnce(u32) -> Vec<u8>,
    ) -> Outcome<u32, S> {
        self.allocate_for_directory(map)?;
        let cluster = map.last().expect("it was just allocated");
        let mut bytes = records(cluster);
        bytes.resize(self.layout.cluster_size as usize, UNUSED);
        self.write(self.layout.offset_of(cluster), &bytes)?;
        self.end_chain(cluster)?;
        Ok(cluster)
    }

    fn grow(&mut self, cluster: u32) -> Outcome<(), S> {
        let added = self.layout.cluster_size as usize / ENTRY_SIZE;
        let directory = self.directory(cluster)?;
        let last = directory.map.last().filter(|_| directory.used.len() < MAX_RECORDS).ok_or(Error::DirectoryFull)?;
        let mut map = directory.map.clone();
        let fresh = self.add_directory_cluster(&mut map, |_| Vec::new())?;
        self.barrier()?;
        let directory = self.directory(cluster)?;
        directory.map = map;
        directory.used.resize(directory.used.len() + added, false);
        self.directories.records += added;
        self.set_link(last, fresh)?;
        // The barrier that makes a new entry durable may be one that bypasses the volume.
        self.write_table()
    }
}
