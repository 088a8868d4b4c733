//! Paths, and the operations on names.

use alloc::string::String;
use alloc::vec::Vec;

use super::directory::{Child, fold};
use super::entry::{self, Entry};
use super::{Error, Map, Metadata, Outcome, Storage, Volume};

/// A name that exists.
pub struct Found {
    parent: u32,
    child: Child,
    pub offset: u64,
    pub entry: Entry,
}

/// The last step of a path: the directory, the name in it, and what has that name.
pub struct Leaf<'a> {
    pub parent: u32,
    pub name: &'a str,
    pub found: Option<Found>,
}

/// The names along a path. `..` is taken by the letter, and stops at the root.
fn components(path: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    names
}

impl<S: Storage> Volume<S> {
    fn find(&mut self, parent: u32, name: &str) -> Outcome<Option<Found>, S> {
        let directory = self.directory(parent)?;
        let Some(child) = directory.children.get(&fold(name)).cloned() else { return Ok(None) };
        let offset = directory.entry_offset(&child);
        Ok(Some(Found { parent, child, offset, entry: self.entry(offset)? }))
    }

    /// The first cluster of the directory that `entry` stands for.
    pub(super) fn enter(&self, entry: &Entry) -> Result<u32, Error> {
        match entry.cluster(self.layout.width) {
            _ if !entry.is_dir() => Err(Error::NotADirectory),
            cluster if self.layout.holds(cluster) => Ok(cluster),
            _ => Err(Error::Corrupt("a directory lies outside the disk")),
        }
    }

    fn descend(&mut self, names: &[&str]) -> Outcome<u32, S> {
        names.iter().try_fold(self.layout.root, |parent, name| {
            let found = self.find(parent, name)?.ok_or(Error::NotFound)?;
            Ok(self.enter(&found.entry)?)
        })
    }

    /// Follows a path. The root has no last step.
    pub(super) fn resolve<'a>(&mut self, path: &'a str) -> Outcome<Option<Leaf<'a>>, S> {
        if path.is_empty() {
            return Err(Error::NotFound.into());
        }
        let mut names = components(path);
        let Some(name) = names.pop() else { return Ok(None) };
        let parent = self.descend(&names)?;
        Ok(Some(Leaf { parent, name, found: self.find(parent, name)? }))
    }

    fn existing(&mut self, path: &str) -> Outcome<Found, S> {
        Ok(self.resolve(path)?.ok_or(Error::BadMove)?.found.ok_or(Error::NotFound)?)
    }

    /// Describes a file or directory.
    pub fn metadata(&mut self, path: &str) -> Outcome<Metadata, S> {
        let Some(leaf) = self.resolve(path)? else { return Ok(Metadata { is_dir: true, ..Metadata::default() }) };
        let found = leaf.found.ok_or(Error::NotFound)?;
        Ok(self.describe(found.offset, &found.entry))
    }

    /// The names in a directory, without `.` and `..`, in order of name.
    pub fn list(&mut self, path: &str) -> Outcome<Vec<(String, Metadata)>, S> {
        let cluster = self.descend(&components(path))?;
        let directory = self.directory(cluster)?;
        let place = |child: &Child| (child.name.clone(), directory.entry_offset(child));
        let places: Vec<_> = directory.children.values().map(place).collect();
        let describe = |(name, offset)| self.entry(offset).map(|entry| (name, self.describe(offset, &entry)));
        places.into_iter().map(describe).collect()
    }

    /// What `..` holds in a child of `parent`: the root is 0 there, even on FAT32.
    pub(super) fn parent_link(&self, parent: u32) -> u32 {
        if parent == self.layout.root { 0 } else { parent }
    }

    /// Makes a directory.
    pub fn create_dir(&mut self, path: &str) -> Outcome<(), S> {
        let leaf = self.resolve(path)?.filter(|leaf| leaf.found.is_none()).ok_or(Error::Exists)?;
        self.begin_change()?;
        let (now, up) = ((self.clock)(), self.parent_link(leaf.parent));
        let dots = |own| {
            let dot = |alias, cluster| Entry::new(true, cluster, now).named(alias);
            [dot(entry::SELF, own).bytes(), dot(entry::PARENT, up).bytes()].concat()
        };
        let mut map = Map::new(&self.layout);
        let cluster = self.add_directory_cluster(&mut map, dots)?;
        let vacancy = match self.make_vacancy(leaf.parent, leaf.name) {
            Ok(vacancy) => vacancy,
            Err(error) => return self.release(&mut map, 0, 1).and(Err(error)),
        };
        self.barrier()?;
        self.fill(vacancy, Entry::new(true, cluster, now))
    }

    /// Removes a file. One that is open keeps its clusters until it is closed.
    pub fn remove_file(&mut self, path: &str) -> Outcome<(), S> {
        self.remove(path, false)
    }

    /// Removes an empty directory.
    pub fn remove_dir(&mut self, path: &str) -> Outcome<(), S> {
        self.remove(path, true)
    }

    fn remove(&mut self, path: &str, is_dir: bool) -> Outcome<(), S> {
        let found = self.existing(path)?;
        self.begin_change()?;
        self.check_removable(&found, is_dir)?;
        self.erase(found.parent, &found.child, &found.entry.alias())?;
        self.discard(&found)
    }

    fn check_removable(&mut self, found: &Found, is_dir: bool) -> Outcome<(), S> {
        match (found.entry.is_dir(), is_dir) {
            (true, false) => Err(Error::IsADirectory.into()),
            (false, true) => Err(Error::NotADirectory.into()),
            (true, true) if !self.directory(self.enter(&found.entry)?)?.children.is_empty() => {
                Err(Error::NotEmpty.into())
            }
            _ => Ok(()),
        }
    }

    /// Frees what an entry held, now that it is durably gone.
    fn discard(&mut self, found: &Found) -> Outcome<(), S> {
        if let Some(id) = self.file_at.remove(&found.offset) {
            return self.rehome(id, None);
        }
        let cluster = found.entry.cluster(self.layout.width);
        if found.entry.is_dir() {
            self.directories.forget(cluster);
        }
        let (mut map, _) = self.chain(cluster, u32::MAX)??;
        self.release(&mut map, 0, u32::MAX)
    }

    /// Gives a file or directory another path, durably, and with its contents. What had that path is replaced: after a
    /// crash it names either the old contents or the new.
    pub fn rename(&mut self, from: &str, to: &str) -> Outcome<(), S> {
        let source = self.existing(from)?;
        let target = self.resolve(to)?.ok_or(Error::BadMove)?;
        let (old, new) = (components(from), components(to));
        if new.len() > old.len() && old.iter().zip(&new).all(|(old, new)| fold(old) == fold(new)) {
            return Err(Error::BadMove.into());
        }
        let replaced = match target.found {
            Some(same) if same.offset == source.offset && same.child.name == target.name => return Ok(()),
            Some(other) if other.offset != source.offset => Some(other),
            _ => None,
        };
        if let Some(replaced) = &replaced {
            self.check_removable(replaced, source.entry.is_dir())?;
        }
        self.begin_change()?;
        let place = match replaced {
            Some(replaced) => Err(replaced),
            None => Ok(self.make_vacancy(target.parent, target.name)?),
        };

        let open = self.file_at.get(&source.offset).copied();
        self.stage(open.as_slice())?;
        let mut entry = self.entry(source.offset)?;
        self.write(source.offset, entry.leaving(true).bytes())?;
        self.barrier()?;

        if entry.is_dir() && source.parent != target.parent {
            let offset = self.layout.parent_entry_of(self.enter(&entry)?);
            let mut up = self.entry(offset)?;
            up.set_content(self.parent_link(target.parent), 0);
            self.write(offset, up.bytes())?;
        }
        entry = entry.leaving(false);
        let (offset, replaced) = match place {
            Ok(vacancy) => {
                let offset = vacancy.offset;
                self.fill(vacancy, entry)?;
                (offset, None)
            }
            Err(replaced) => {
                self.write(replaced.offset, entry.named_as(&replaced.entry).bytes())?;
                (replaced.offset, Some(replaced))
            }
        };
        self.barrier()?;

        self.erase(source.parent, &source.child, &source.entry.alias())?;
        if let Some(replaced) = replaced {
            self.discard(&replaced)?;
        }
        self.file_at.remove(&source.offset).map_or(Ok(()), |id| self.rehome(id, Some(offset)))
    }
}
